"""The `key=value` settings that follow the name of a defense, or of a user's attack."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from byzmd.common import specs
from byzmd.common.errors import InputError

Value = bool | int | float | str

_FLAGS = {"true": True, "false": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number"}


def split_own(spec: str) -> tuple[str, str] | None:
    """`FILE.py:NAME`, and the text of the settings after it."""
    found = re.fullmatch(r"(.+\.py:[^:]*):?(.*)", spec.strip())
    return (found[1], found[2]) if found else None


def with_options(name: str, factory: Any, text: str) -> Callable[[Any], Any]:
    """`factory` of its first argument, with the others from `a=1:b=2` or `a=1,b=2`."""
    if not callable(factory):
        raise InputError(f"{name} should be a class or a function")
    signature = inspect.signature(factory)
    parameters = list(signature.parameters.values())[1:]
    defaults = {p.name: p.default for p in parameters if p.kind != p.VAR_KEYWORD}
    takes_any = len(defaults) < len(parameters)
    options: dict[str, Value] = {}
    for item in filter(str.strip, re.split("[:,]", text)):
        key, equals, value = (part.strip() for part in item.partition("="))
        key = key.replace("-", "_")
        if not (defaults or takes_any):
            raise InputError(f"{name} takes no settings, so not {item!r}")
        if not equals or not value:
            keys = ", ".join(defaults)
            raise InputError(f"{name}: {item!r} is written key=value; its keys: {keys}")
        if key not in defaults and not takes_any:
            raise specs.unknown(f"setting of {name}", key, defaults)
        if key in options:
            raise InputError(f"{name}: {key} is set twice")
        options[key] = _like(defaults.get(key), value, f"{name}: {key}")
    try:
        signature.bind(None, **options)
    except TypeError as error:
        raise InputError(f"{name} is called as NAME(argument, **settings): {error}") from None
    return partial(factory, **options)


def _like(default: object, text: str, where: str) -> Value:
    """`text` as the kind of value that `default` is."""
    if isinstance(default, str):
        return text
    value, kind = _literal(text), type(default)
    if kind is float and type(value) in (int, float):
        return specs.number(text, where)
    if kind in _KINDS and type(value) is not kind:
        raise InputError(f"{where} should be {_KINDS[kind]}, not {text!r}")
    return value


def _literal(text: str) -> Value:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return _FLAGS.get(text.lower(), text)
