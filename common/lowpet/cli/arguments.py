"""From the words typed to a function's arguments, by its signature.

Fire binds the words. It would also guess their types (a folder named `2024_01` becomes a number)
and run the command before objecting to an unknown flag, so it is given a stand-in that only
collects text, and each value is then converted by its annotation.
"""

import inspect
import io
import math
import typing
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from itertools import takewhile
from pathlib import Path
from types import NoneType, UnionType
from typing import Any

import fire

from lowpet_data.errors import InputError, did_you_mean
from lowpet_data.text.numbers import parse_number

_TRUTH = {"true": True, "false": False}


def parse_arguments(command: Callable[..., Any], words: list[str]) -> dict[str, Any]:
    signature = inspect.signature(command, eval_str=True)
    bound: dict[str, Any] = {}

    @fire.decorators.SetParseFn(str)
    def collect(*args: Any, **kwargs: Any) -> None:
        bound.update(signature.bind(*args, **kwargs).arguments)

    collect.__signature__ = signature
    try:
        with redirect_stderr(io.StringIO()):
            fire.Fire(collect, _with_explicit_values(words, signature))
    except fire.core.FireExit as stop:
        reason = stop.trace.elements[-1].ErrorAsStr()
        reason = reason.replace("The function received no value for the required", "missing")
        reason = reason.replace("Could not consume arg", "unexpected argument")
        raise InputError(f"{reason}; see lowpet {command.__name__} --help") from None
    return {
        name: _convert(value, signature.parameters[name].annotation, name)
        for name, value in bound.items()
        if isinstance(value, str)
    }


def usage(command: Callable[..., Any]) -> str:
    words, defaults = ["usage: lowpet", command.__name__], []
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        default = parameter.default
        if parameter.kind is not parameter.KEYWORD_ONLY:
            words.append(name.upper() if default is parameter.empty else f"[{name.upper()}]")
        elif parameter.annotation is bool:
            defaults.append(f"  {_flag('no_' + name if default else name)}")
        else:
            shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
            defaults.append(f"  {_flag(name)} {shown if shown not in (None, '') else name.upper()}")
    options = "\n".join(["Options, with their defaults:", *defaults, "  --json"])
    return f"{' '.join(words)} [OPTIONS]\n\n{inspect.getdoc(command)}\n\n{options}"


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _offered(signature: inspect.Signature) -> list[str]:
    """The flags as `usage` shows them, without their dashes."""
    return [
        ("no-" * (parameter.default is True) + name).replace("_", "-")
        for name, parameter in signature.parameters.items()
    ]


def _with_explicit_values(words: list[str], signature: inspect.Signature) -> list[str]:
    """Rewrite each flag as --name=value, so that a switch never swallows the word after it."""
    parameters = signature.parameters
    paths = sum(parameter.default is parameter.empty for parameter in parameters.values())
    explicit: list[str] = []
    remaining = list(words)
    while remaining:
        word = remaining.pop(0)
        if not word.startswith("--"):
            explicit.append(word)
            continue
        flag, has_value, value = word.partition("=")
        name = flag[2:].replace("-", "_")
        negated = parameters.get(name.removeprefix("no_")) if name not in parameters else None
        if negated and negated.annotation is bool:
            name, value = negated.name, "false"
        elif name not in parameters:
            # Without the dashes, which would make any two short flags look alike.
            hint = did_you_mean(flag[2:], _offered(signature), prefix="--") or "see --help"
            raise InputError(f"unknown flag {flag}: {hint}")
        elif not has_value:
            paths_given = sum(not each.startswith("--") for each in explicit) >= paths
            value = _take_value(remaining, parameters[name], list_may_go_on=paths_given)
        explicit.append(f"--{name}={value}")
    return explicit


def _take_value(words: list[str], parameter: inspect.Parameter, *, list_may_go_on: bool) -> str:
    """Remove a flag's value from the front of `words`.

    A list may be several words, but not while a path is still to come: that would swallow it.
    """
    ahead = list(takewhile(lambda word: not word.startswith("--"), words))
    if parameter.annotation is bool:
        return words.pop(0) if ahead and ahead[0].lower() in _TRUTH else "true"
    if not ahead:
        raise InputError(f"{_flag(parameter.name)} needs a value")
    count = len(ahead) if list_may_go_on and _item_type(parameter.annotation) else 1
    del words[:count]
    return ",".join(ahead[:count])


def _members(annotation: Any) -> list[Any]:
    is_union = typing.get_origin(annotation) in (UnionType, typing.Union)
    members = typing.get_args(annotation) if is_union else [annotation]
    return [member for member in members if member is not NoneType]


def _item_type(annotation: Any) -> Any:
    lists = [member for member in _members(annotation) if typing.get_origin(member) is Sequence]
    return typing.get_args(lists[0])[0] if lists else None


def _convert(text: str, annotation: Any, name: str) -> Any:
    if item_type := _item_type(annotation):
        items = [item.strip(" '\"") for item in text.strip("[]()").split(",")]
        return tuple(_convert(item, item_type, name) for item in items if item)
    kind = _members(annotation)[0]
    if typing.get_origin(kind) is typing.Literal:
        choices = typing.get_args(kind)
        if text.lower() not in choices:
            raise InputError(f"{_flag(name)} takes one of {', '.join(choices)}, not '{text}'")
        return text.lower()
    try:
        if kind is bool:
            return _TRUTH[text.lower()]
        if kind is int:
            return int(text)
        if kind is float:
            number = parse_number(text)
            if not math.isfinite(number):
                raise ValueError(text)
            return number
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise InputError(f"{_flag(name)} takes {wanted}, not '{text}'") from None
    return Path(text) if kind is Path else text
