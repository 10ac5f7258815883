"""Exports one step of any causal language model of `transformers`, with its cache as buffers."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

import numpy as np

from eyas.errors import ArgumentError, EyasError, InvalidModelError, UnsupportedModelError
from eyas.extras import import_extra
from eyas.tools.generate.vocabulary import Vocabulary

torch = import_extra("torch", "torch")
transformers = import_extra("transformers", "hub")

# PyTorch traces as if both lengths were at least 2, and a slice never the whole buffer.
_SPARE_ROWS: Final = 3


class _BufferLayer(transformers.cache_utils.DynamicLayer):  # type: ignore[name-defined, misc]
    """Writes into the first rows of fixed buffers, and shows the model only those."""

    def __init__(self, keys: Any, values: Any, past: int) -> None:
        super().__init__()
        self._buffers, self._past = (keys, values), past

    def update(self, keys: Any, values: Any, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        start, self._past = self._past, self._past + keys.shape[2]
        positions = torch.arange(start, self._past)
        for buffer, new in zip(self._buffers, (keys, values), strict=True):
            buffer.index_copy_(2, positions, new)
        return tuple(buffer.narrow(2, 0, self._past) for buffer in self._buffers)

    def get_seq_length(self) -> int:
        return self._past


class _Step(torch.nn.Module):  # type: ignore[name-defined, misc]
    """The logits after `tokens`. Of `history`, the tokens before, only the length is used."""

    def __init__(self, model: Any, rows: int) -> None:
        super().__init__()
        self.model = model
        parameters = inspect.signature(model.forward).parameters
        self._cache_name = "cache" if "cache" in parameters else "past_key_values"
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        sample = transformers.DynamicCache(config=model.config)
        self._run(torch.zeros(1, dtype=torch.int64), sample)
        self._layer_count = len(sample.layers)
        for number, layer in enumerate(sample.layers):
            if getattr(layer, "keys", None) is None or hasattr(layer, "conv_states"):
                raise UnsupportedModelError(f"layer {number} keeps more than keys and values")
            for name, tensor in ("keys", layer.keys), ("values", layer.values):
                # NumPy's zeros take no memory until they are written, which they never are.
                zeros = np.zeros((*tensor.shape[:2], rows, tensor.shape[3]), np.float32)
                self.register_buffer(f"{name}_{number}", torch.from_numpy(zeros))

    def _run(self, tokens: Any, cache: Any) -> Any:
        given = {self._cache_name: cache, **self._options}
        return self.model(input_ids=tokens[None], use_cache=True, **given).logits[0, -1]

    def forward(self, tokens: Any, history: Any) -> Any:
        layers = [
            _BufferLayer(getattr(self, f"keys_{i}"), getattr(self, f"values_{i}"), history.shape[0])
            for i in range(self._layer_count)
        ]
        return self._run(tokens, transformers.cache_utils.Cache(layers=layers))


@contextmanager
def _reported_as(error_class: type[EyasError], action: str) -> Iterator[None]:
    """Both libraries raise all kinds of exception, and warn of much that is not the user's."""
    logging = transformers.utils.logging
    verbosity, shows_progress = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except EyasError, MemoryError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise error_class(f"cannot {action}: {cause}") from error
    finally:
        logging.set_verbosity(verbosity)
        if shows_progress:
            logging.enable_progress_bar()


def export_step(folder: Path, context: int | None, usual_context: int) -> tuple[Any, Vocabulary]:
    """In f32. The compiler stores weights that came from 16 bits in 16 bits again."""
    safely = {"trust_remote_code": False, "local_files_only": True}
    with _reported_as(InvalidModelError, f"load {folder} as a causal language model"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safely)
        model, loading = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **safely
        )
        tokenizer_json = tokenizer.backend_tokenizer.to_str()
    if missing := sorted(loading["missing_keys"]):  # They would be random numbers.
        raise InvalidModelError(f"{folder} lacks weights, such as {missing[0]}")
    config = model.config.get_text_config()
    longest = getattr(config, "max_position_embeddings", None)
    if context and longest and context > longest:
        raise ArgumentError(f"the model's context is {longest:,} tokens, not {context:,}")
    context = context or min(longest or usual_context, usual_context)

    with _reported_as(UnsupportedModelError, f"export {type(model).__name__}"), torch.no_grad():
        example = torch.zeros(3, dtype=torch.int64), torch.zeros(4, dtype=torch.int64)
        sizes = [{0: torch.export.Dim(name, max=context)} for name in ("new", "past")]
        program = torch.export.export(
            _Step(model.eval(), context + _SPARE_ROWS),
            example,
            dynamic_shapes=sizes,
            prefer_deferred_runtime_asserts_over_guards=True,
        )
    ends = model.generation_config.eos_token_id
    named = {name: t for name, t in tokenizer.special_tokens_map.items() if isinstance(t, str)}
    return program, Vocabulary(
        tokenizer_json=tokenizer_json,
        chat_template=tokenizer.get_chat_template() if tokenizer.chat_template else "",
        named_tokens=named,
        end_tokens=[] if ends is None else np.atleast_1d(ends).tolist(),
        size=config.vocab_size,
        context=context,
    )
