"""From text to tokens, without `transformers`, which would import PyTorch."""

import dataclasses
import datetime
import json
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, NoReturn

from eyas.errors import ArgumentError, InvalidModuleError
from eyas.extras import import_extra

type Messages = Sequence[Mapping[str, str]]

_METADATA_KEY: Final = "language_model"


@dataclass(frozen=True)
class Vocabulary:
    """All that generating needs besides the functions. It is kept in the module's metadata."""

    tokenizer_json: str
    chat_template: str
    # What templates call `bos_token` and so on.
    named_tokens: dict[str, str]
    end_tokens: list[int]
    # How many tokens there are, and how many the cache holds.
    size: int
    context: int

    def as_metadata(self) -> dict[str, str]:
        return {_METADATA_KEY: json.dumps(dataclasses.asdict(self))}

    @staticmethod
    def from_metadata(metadata: Mapping[str, str]) -> Vocabulary:
        if _METADATA_KEY not in metadata:
            raise InvalidModuleError("the module was not made by `eyas generate --save`")
        return Vocabulary(**json.loads(metadata[_METADATA_KEY]))

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = import_extra("tokenizers", "hub").Tokenizer.from_str(self.tokenizer_json)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ArgumentError(f"the prompt is not valid text: {error}") from None
        return list(self.tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def encode_chat(self, messages: Messages) -> list[int]:
        """A message that spells a special token, such as the end of a turn, still means text."""
        added = self.tokenizer.get_added_tokens_decoder().values()
        spellings = [re.escape(token.content) for token in added if token.special]
        special, cut = re.compile("|".join(spellings) or "(?!)"), uuid.uuid4().hex

        def defused(content: str) -> str:
            return special.sub(lambda found: found[0][:1] + cut + found[0][1:], content)

        text = self._render([{**m, "content": defused(m["content"])} for m in messages])
        pieces = (self.encode(piece, add_special_tokens=False) for piece in text.split(cut))
        return [token for piece in pieces for token in piece]

    def _render(self, messages: Messages) -> str:
        if not self.chat_template:
            raise ArgumentError("this model has no chat template, so its prompt must be plain text")
        jinja2 = import_extra("jinja2", "hub")

        def refuse(message: str) -> NoReturn:
            raise jinja2.TemplateError(message)

        # The template came with the model, so it gets a sandbox.
        environment = import_extra("jinja2.sandbox", "hub").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda x, **how: json.dumps(
            x, **{"ensure_ascii": False, **how}
        )
        # These tags only mark the assistant's words for training.
        source = re.sub(r"(\{%[-+]?\s*(?:end)?)generation\b", r"\1with", self.chat_template)
        try:
            text: str = environment.from_string(source).render(
                messages=messages,
                add_generation_prompt=True,
                raise_exception=refuse,
                strftime_now=datetime.datetime.now().strftime,
                **self.named_tokens,
            )
        except jinja2.TemplateError as error:
            raise ArgumentError(f"the model's chat template fails: {error}") from None
        return text
