"""llama.cpp as a peer: a Llama checkpoint as a GGUF file, and a way to run tokens through it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import numpy as np

# By Eyas's `weights`: the type with as many bits, of matrices and of the embeddings.
TYPES: Final = {None: ("F16", "F16"), "int8": ("Q8_0", "Q8_0"), "int4": ("Q4_0", "Q8_0")}


def write_gguf(folder: Path, path: Path, weights: str | None) -> None:
    """Without a vocabulary: the benchmark passes tokens."""
    import gguf
    from safetensors.torch import load_file

    config = json.loads((folder / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        array, new_name = tensor.float().numpy(), names.get_name(name, try_suffixes=[".weight"])
        if count := heads.get(name.split(".")[-2]):  # Its rotary pairs are neighbours.
            array = array.reshape(count, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        type = gguf.GGMLQuantizationType[
            "F32" if array.ndim == 1 else TYPES[weights]["embed" in name]
        ]
        writer.add_tensor(new_name, gguf.quantize(array, type), raw_dtype=type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaCpp:
    """Has the `logits` of a `LanguageModel`."""

    def __init__(self, path: str, threads: int, flash_attention: bool) -> None:
        import llama_cpp

        self._library, self._tokens = llama_cpp, np.zeros(0, np.int64)
        self._quiet = llama_cpp.llama_log_callback(lambda *_: None)
        llama_cpp.llama_log_set(self._quiet, None)
        llama_cpp.llama_backend_init()
        parameters = llama_cpp.llama_model_default_params()
        model = llama_cpp.llama_model_load_from_file(path.encode(), parameters)
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = 4096, threads, threads
        settings.flash_attn_type = int(flash_attention)
        self._context = llama_cpp.llama_init_from_model(model, settings)
        self._size = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def logits(self, tokens: Sequence[int]) -> Any:
        library, given = self._library, np.array(tokens)
        count = min(len(self._tokens), len(given) - 1)
        kept = int(np.append(self._tokens[:count] != given[:count], True).argmax())
        library.llama_memory_seq_rm(library.llama_get_memory(self._context), 0, kept, -1)
        new = (library.llama_token * (len(given) - kept))(*given[kept:].tolist())
        if library.llama_decode(self._context, library.llama_batch_get_one(new, len(new))):
            raise RuntimeError("llama_decode failed")
        self._tokens = given
        return np.ctypeslib.as_array(library.llama_get_logits_ith(self._context, -1), (self._size,))
