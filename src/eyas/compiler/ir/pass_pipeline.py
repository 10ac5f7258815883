"""Pipelines in MLIR's syntax: `builtin.module(func.func(canonicalize,cse),name{key=value})`."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Final, NoReturn

from eyas.compiler.ir.builtin import Container, Function, Module
from eyas.compiler.ir.core import OP_CLASSES, Op
from eyas.compiler.ir.passes import Pass, Phase
from eyas.compiler.ir.text.scanner import Scanner, abbreviated, token
from eyas.errors import InvalidModelError, PipelineError, near_names

type Step = Pass | Phase

NAME: Final = r"[A-Za-z_][\w.-]*+"
_NAME: Final = token(f"({NAME})")
_VALUE: Final = token(r""""([^"]*+)"|'([^']*+)'|\{([^{}]*+)\}|([^\s{}"']++)""")
_BOOLEANS: Final = {"true": True, "1": True, "false": False, "0": False}
# By name, since annotations may be text. An option of any other type gets the text as it is.
_CONVERSIONS: Final[dict[str, Callable[[str], Any]]] = {
    "bool": lambda text: _BOOLEANS[text.lower()],
    "int": int,
    "float": float,
}


def parse_pipeline(text: str, known: Mapping[str, Step]) -> list[Step]:
    """The steps, in order. A pass that is not nested explicitly finds its ops by itself."""
    try:
        scanner = Scanner(text, "<pipeline>")
        steps = _Parser(scanner, known).read_list(None)
        if scanner.peek():
            scanner.expected("',' or the end of the pipeline")
    except InvalidModelError as error:
        raise PipelineError(f"invalid pass pipeline: {error}") from None
    return steps


def anchor_classes() -> dict[str, type[Op]]:
    """The ops that a pass can run on, by name."""
    containers = {name: cls for name, cls in OP_CLASSES.items() if issubclass(cls, Container)}
    return {"any": Op, **containers}


def options_of(step: Step) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(step.run).parameters if isinstance(step, Pass) else {}
    return {
        name.replace("_", "-"): parameter
        for name, parameter in parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }


class _Parser:
    def __init__(self, scanner: Scanner, known: Mapping[str, Step]) -> None:
        self._scanner, self._known = scanner, known

    def read_list(self, within: tuple[type[Op], ...] | None) -> list[Step]:
        """`within` is None outside all brackets, where `builtin.module` is the module itself."""
        if self._scanner.peek() in ("", ")"):
            return []
        groups = self._scanner.separated(lambda: self._read_item(within))
        return [step for group in groups for step in group]

    def _read_item(self, within: tuple[type[Op], ...] | None) -> list[Step]:
        scanner, start = self._scanner, self._scanner.position
        name = scanner.require(_NAME, "the name of a pass")[1]
        if not scanner.accept("("):
            return [self._finish_step(name, within or (), start)]
        kind = anchor_classes().get(name) or self._unknown("op", name, anchor_classes(), start)
        scanner.enter()
        is_root = within is None and kind in (Module, Op)
        steps = self.read_list(() if is_root else (*(within or ()), kind))
        scanner.leave()
        if not scanner.accept(")"):
            scanner.expected("',' or ')'")
        return steps

    def _finish_step(self, name: str, within: tuple[type[Op], ...], start: int) -> Step:
        step = self._known.get(name) or self._unknown("pass", name, self._known, start)
        anchor = step.anchor if isinstance(step, Pass) else Module
        if within and (isinstance(step, Phase) or not _can_hold(within[-1], anchor)):
            outer = getattr(within[-1], "name", "any")
            self._scanner.fail(f"{name} runs on {anchor.name}, so not inside {outer}", start)
        options = self._read_options(step, start)
        if isinstance(step, Phase):
            return step
        return dataclasses.replace(step, options=options, within=within)

    def _read_options(self, step: Step, start: int) -> dict[str, Any]:
        scanner, parameters, options = self._scanner, options_of(step), {}
        is_open = scanner.accept("{")
        while is_open and not scanner.accept("}"):
            at = scanner.position
            key = scanner.require(_NAME, "an option or '}'")[1]
            if key not in parameters:
                self._unknown(f"{step.name} option", key, parameters, at)
            parameter = parameters[key]
            kind = _type_name(parameter)
            if kind == "bool" and scanner.peek() != "=":
                options[parameter.name] = True
                continue
            scanner.expect("=")
            text = "".join(filter(None, scanner.require(_VALUE, "a value").groups()))
            try:
                options[parameter.name] = _CONVERSIONS.get(kind, str)(text)
            except KeyError, ValueError:
                scanner.fail(f"option {key} must be of type {kind}, not {abbreviated(text)!r}", at)
        for key, parameter in parameters.items():
            if parameter.default is parameter.empty and parameter.name not in options:
                scanner.fail(f"{step.name} needs an option: {step.name}{{{key}=...}}", start)
        return options

    def _unknown(self, kind: str, name: str, known: Mapping[str, Any], start: int) -> NoReturn:
        hint = near_names(name, known) or f"; there are: {', '.join(sorted(known)) or 'none'}"
        self._scanner.fail(f"unknown {kind} {abbreviated(name)!r}{hint}", start)


def _type_name(parameter: inspect.Parameter) -> str:
    annotation = parameter.annotation
    if annotation is parameter.empty:
        annotation = type(parameter.default)
    return str(getattr(annotation, "__name__", annotation)).removesuffix(" | None")


def _can_hold(outer: type[Op], anchor: type[Op]) -> bool:
    if anchor in (Op, outer) or outer is Module:
        return True
    if anchor is Module:
        return False
    return outer is Op or not (issubclass(outer, Function) or anchor is Function)
