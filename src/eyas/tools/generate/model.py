"""The loop that generates text."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from eyas.errors import ArgumentError
from eyas.extras import import_extra
from eyas.format.dtypes import Array
from eyas.runtime.module import Module
from eyas.tools.generate.sampling import Sampler
from eyas.tools.generate.vocabulary import Messages, Vocabulary

DEFAULT_MAX_TOKENS: Final = 256
# A long prompt goes in pieces, which bounds the arena and leaves most masked scores uncomputed.
_MOST_PREFILLED: Final = 216


@dataclass(frozen=True)
class Generation:
    """`tokens` ends with the model's end token, if it gave one. A rate is 0 if nothing ran."""

    prompt_tokens: list[int]
    tokens: list[int]
    text: str
    prefill_tokens_per_s: float
    decode_tokens_per_s: float
    # "end" for an end token, "max_tokens", or "context".
    stop_reason: str


class LanguageModel:
    """Threads take turns on one of these. `session` gives another that shares its weights."""

    def __init__(self, module: Module, vocabulary: Vocabulary | None = None) -> None:
        self.module = module
        self.vocabulary = vocabulary or Vocabulary.from_metadata(module.metadata)
        self._prefill, self._decode = module["prefill"], module["decode"]
        # The tokens whose keys and values are in the cache.
        self._history = np.zeros(self.vocabulary.context, np.int64)
        self._length = 0
        self._lock = threading.RLock()

    def session(self) -> LanguageModel:
        return LanguageModel(self.module.session(), self.vocabulary)

    def save(self, path: str | os.PathLike[str]) -> None:
        """One file, with the tokenizer in it, that `load` and `eyas generate` take."""
        self.module.save(path)

    def tokenize(self, prompt: str | Messages, *, raw: bool = False) -> list[int]:
        """Text becomes a user's message if the model has a chat template, unless it is `raw`."""
        if isinstance(prompt, str):
            if raw or not self.vocabulary.chat_template:
                return self.vocabulary.encode(prompt)
            return self.vocabulary.encode_chat([{"role": "user", "content": prompt}])
        if not _are_messages(prompt):
            raise ArgumentError("a prompt is text, or a list of messages with a role and a content")
        return self.vocabulary.encode_chat(prompt)

    def logits(self, tokens: Sequence[int] | Array) -> Array:
        """For the token after `tokens`. What they share with the last call's is not run again."""
        given, vocabulary = np.asarray(tokens), self.vocabulary
        if not given.size:
            raise ArgumentError("the prompt is empty")
        if given.ndim != 1 or given.dtype.kind not in "iu":
            raise ArgumentError("tokens must be a list of integers")
        if given.min() < 0 or given.max() >= vocabulary.size:
            raise ArgumentError(f"the model's tokens are 0 to {vocabulary.size - 1}")
        if len(given) > vocabulary.context:
            raise ArgumentError(
                f"the prompt has {len(given)} tokens, but the context holds {vocabulary.context}"
            )
        with self._lock:
            self._length = self._reusable(given)
            new = given[self._length :]
            pieces = np.array_split(new, -(-len(new) // _MOST_PREFILLED))
            return [self._append(piece) for piece in pieces][-1]

    def _reusable(self, tokens: Sequence[int] | Array) -> int:
        count = min(self._length, max(len(tokens) - 1, 0))
        differs = self._history[:count] != tokens[:count]
        return int(differs.argmax()) if differs.any() else count

    def _append(self, tokens: Sequence[int] | Array) -> Array:
        start, stop = self._length, self._length + len(tokens)
        self._history[start:stop] = tokens
        function = self._decode if len(tokens) == 1 else self._prefill
        logits: Array = function(self._history[start:stop], self._history[:start])
        self._length = stop
        return logits

    def generate(
        self,
        prompt: str | Messages,
        *,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
        raw: bool = False,
        on_text: Callable[[str], None] | None = None,
    ) -> Generation:
        """Greedy unless there is a `temperature`. `on_text` gets the text as it appears."""
        if not isinstance(max_tokens, int) or max_tokens < 1:
            raise ArgumentError(f"max_tokens must be 1 or more, not {max_tokens!r}")
        sampler, prompt_tokens = Sampler(temperature, top_p, seed), self.tokenize(prompt, raw=raw)
        text = _Text(self.vocabulary, prompt_tokens, on_text)
        with self._lock:
            prefilled, start = (
                len(prompt_tokens) - self._reusable(prompt_tokens),
                time.perf_counter(),
            )
            tokens = [sampler.choose(self.logits(prompt_tokens))]
            first = time.perf_counter()
            while True:
                if tokens[-1] in self.vocabulary.end_tokens:
                    reason = "end"
                    break
                text.add(tokens[-1])
                if len(tokens) == max_tokens or self._length == self.vocabulary.context:
                    reason = "max_tokens" if len(tokens) == max_tokens else "context"
                    break
                tokens.append(sampler.choose(self._append(tokens[-1:])))
            rates = prefilled / (first - start), (len(tokens) - 1) / (time.perf_counter() - first)
        return Generation(prompt_tokens, tokens, text.finish(), *rates, reason)


def _are_messages(prompt: object) -> bool:
    def is_message(item: object) -> bool:
        keys = "role", "content"
        return isinstance(item, Mapping) and all(isinstance(item.get(key), str) for key in keys)

    return isinstance(prompt, Sequence) and bool(prompt) and all(map(is_message, prompt))


class _Text:
    """Decodes after the prompt's last tokens, since they can decide a leading space."""

    def __init__(
        self, vocabulary: Vocabulary, prompt: list[int], on_text: Callable[[str], None] | None
    ) -> None:
        self._tokenizer, self._on_text = vocabulary.tokenizer, on_text
        self._stream = import_extra("tokenizers.decoders", "hub").DecodeStream(prompt[-8:], True)
        self._pieces: list[str] = []
        self._held: list[int] = []  # Tokens that end inside a character.

    def add(self, token: int) -> None:
        self._held.append(token)
        self._emit(self._stream.step(self._tokenizer, token))

    def finish(self) -> str:
        self._emit(self._tokenizer.decode(self._held))
        return "".join(self._pieces)

    def _emit(self, piece: str | None) -> None:
        if piece:
            self._held = []
            self._pieces.append(piece)
            if self._on_text:
                self._on_text(piece)
