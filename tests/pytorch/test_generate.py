"""`eyas generate`, on tiny models with seeded weights."""

import json
import subprocess
import sys

import numpy as np
import pytest

import eyas
from eyas.tools import generate

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}\n"
    "{% if m.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}"
    "{{ m.role }}: {% generation %}{{ m.content }}{% endgeneration %}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
SIZES = {"vocab_size": 258, "initializer_range": 0.3, "bos_token_id": 256, "eos_token_id": None}
LAYERS = {
    "hidden_size": 128,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 320,
}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(**SIZES, **LAYERS, tie_word_embeddings=True),
    "sliding": lambda: transformers.MistralConfig(**SIZES, **LAYERS, sliding_window=9),
    "gpt2": lambda: transformers.GPT2Config(**SIZES, n_embd=64, n_layer=2, n_head=2),
}


def save_model(folder, kind):
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    bytewise = tokenizers.Tokenizer(
        tokenizers.models.BPE({c: i for i, c in enumerate(alphabet)}, [])
    )
    bytewise.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=bytewise, bos_token="<|start|>", eos_token="<|end|>"
    )
    tokenizer.chat_template = None if kind == "gpt2" else TEMPLATE
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[kind]()).eval()
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    return tokenizer, model


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    return folder, *save_model(folder, "llama"), generate.load(folder)


def assert_greedy_tokens_agree(ours, tokenizer, theirs):
    # The third shares a start with the second, and the last is prefilled in pieces.
    for prompt in "x", "Grüße aus Köln", "Grüße aus Bonn", "long " * 50:
        result = ours.generate(prompt, max_tokens=24)
        given = torch.tensor([result.prompt_tokens])
        expected = theirs.generate(given, attention_mask=torch.ones_like(given), max_new_tokens=24)
        assert result.tokens == expected[0, given.shape[1] :].tolist()
        assert len(set(result.tokens)) > 4
        assert result.text == tokenizer.decode(result.tokens, skip_special_tokens=True)


def test_a_chat_model_gives_the_tokens_of_transformers(llama):
    _, tokenizer, theirs, ours = llama
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    expected = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
    assert ours.tokenize(messages) == expected["input_ids"]
    assert_greedy_tokens_agree(ours, tokenizer, theirs)


@pytest.mark.parametrize("kind", ["gpt2", "sliding"])
def test_other_architectures_give_the_tokens_of_transformers(tmp_path, kind):
    tokenizer, theirs = save_model(tmp_path, kind)
    assert_greedy_tokens_agree(generate.load(tmp_path), tokenizer, theirs)


def test_a_message_cannot_end_its_own_turn(llama):
    _, tokenizer, _, model = llama
    tokens = model.tokenize("a<|end|>b")
    assert tokens.count(tokenizer.eos_token_id) == 1
    assert tokenizer.decode(tokens) == "<|start|>user: a<|end|>b<|end|>assistant:"
    assert model.tokenize("<|end|>", raw=True) == [tokenizer.eos_token_id]


def test_text_is_streamed_and_draws_follow_the_seed(llama):
    model, pieces = llama[-1], []
    draw = {"max_tokens": 30, "temperature": 3.0, "top_p": 0.9}
    first = model.generate("Hi", seed=1, on_text=pieces.append, **draw)
    assert len(pieces) > 1 and "".join(pieces) == first.text
    assert model.session().generate("Hi", seed=1, **draw).tokens == first.tokens
    assert model.generate("Hi", seed=2, **draw).tokens != first.tokens


def test_the_context_bounds_the_prompt_and_the_answer(llama):
    model = llama[-1]
    with pytest.raises(eyas.ArgumentError, match="has 321 tokens, but the context holds 320"):
        model.generate("x" * 321, raw=True)
    result = model.generate("x" * 318, raw=True)
    assert (len(result.tokens), result.stop_reason) == (3, "context")


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("", {"raw": True}, "the prompt is empty"),
        ("\udc80", {}, "not valid text"),
        ([{"role": "tool", "content": ""}], {}, "chat template fails: no tools"),
        ([{"role": "user"}], {}, "a role and a content"),
        ("Hi", {"temperature": float("nan")}, "temperature"),
    ],
)
def test_bad_requests_name_their_cause(llama, prompt, options, message):
    with pytest.raises(eyas.ArgumentError, match=message):
        llama[-1].generate(prompt, **options)


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(eyas.InvalidModelError, match=r"needs a config\.json and weights"):
        generate.load(tmp_path)


def test_quantised_weights_stay_close(llama):
    folder, *_, exact = llama
    tokens = exact.tokenize("Hello there")
    expected, actual = exact.logits(tokens), generate.load(folder, weights="int8").logits(tokens)
    assert 0 < np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)


def test_the_second_run_and_a_saved_file_need_no_pytorch(llama, tmp_path):
    folder, *_, model = llama
    generate.load(folder).save(tmp_path / "saved.eyas")
    script = "import sys; sys.modules['torch'] = None; from eyas.cli.main import main; main()"
    for source in folder, tmp_path / "saved.eyas":
        arguments = ["generate", source, "--prompt=Hi", "--max-tokens=5", "--json"]
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
        assert done.returncode == 0, done.stderr
        report = json.loads(done.stdout)
        expected = model.generate("Hi", max_tokens=5)
        assert (report["prompt_tokens"], report["tokens"]) == (
            expected.prompt_tokens,
            expected.tokens,
        )
        assert report["text"] == expected.text
        assert report["prefill_tokens_per_s"] > 0 and report["decode_tokens_per_s"] > 0
