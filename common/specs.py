"""Short texts that name a part: `NAME:ARG`, `FILE.py:NAME` or `MODULE:NAME`, with `key=value`s."""

import difflib
import importlib
import importlib.util
import inspect
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from byzmd.common import InputError

T = TypeVar("T")


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the near miss or else the choices."""
    choices = sorted(known)
    near = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(choices)}"
    return InputError(f"unknown {kind} {name!r}; {hint}")


def number(text: str, where: str) -> float:
    """A finite number typed inside `where`."""
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise InputError(f"{where}: {text!r} is not a finite number")


def build(kind: str, spec: str, registry: Mapping[str, Callable[..., T]], *first: object) -> T:
    """Call the entry that `NAME:NUMBER:...` names, with `first` and then those numbers."""
    name, *texts = (part.strip() for part in spec.split(":"))
    if (factory := registry.get(name.lower())) is None:
        raise unknown(kind, name, registry)
    numbers = [number(text, f"{kind} {spec!r}") for text in texts]
    signature = inspect.signature(factory)
    form = ":".join([name, *map(str.upper, list(signature.parameters)[len(first) :])])
    with InputError.guard(f"{kind} {spec!r} is written {form}", TypeError):
        signature.bind(*first, *numbers)
    return factory(*first, *numbers)


def load(spec: str) -> Any:
    """The object that `FILE.py:NAME` or `MODULE:NAME` names, from this machine's disk."""
    source, _, name = spec.rpartition(":")
    if not source or not name.isidentifier():
        raise InputError(f"{spec!r} is written FILE.py:NAME or MODULE:NAME")
    module = _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    if not hasattr(module, name):
        public = (key for key, value in vars(module).items() if callable(value))
        raise InputError(f"{source}: {unknown('name', name, public)}")
    return getattr(module, name)


def _import_module(name: str) -> ModuleType:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name is None or not f"{name}.".startswith(f"{error.name}."):
            raise  # The user's module is there, and one of its own imports failed.
        raise InputError(f"no module named {name!r}; a file is written FILE.py:NAME") from None


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    path = path.resolve()
    # Under its own name where that is free: subprocesses unpickle its classes by that name.
    for name in (path.stem, f"{path.stem}@{path.parent}".replace(".", "_")):
        if name not in sys.modules or getattr(sys.modules[name], "__file__", "") == str(path):
            break
    if name in sys.modules:
        return sys.modules[name]
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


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
            raise unknown(f"setting of {name}", key, defaults)
        if key in options:
            raise InputError(f"{name}: {key} is set twice")
        options[key] = _like(defaults.get(key), value, f"{name}: {key}")
    with InputError.guard(f"{name} is called as NAME(argument, **settings):", TypeError):
        signature.bind(None, **options)
    return partial(factory, **options)


def _like(default: object, text: str, where: str) -> Value:
    """`text` as the kind of value that `default` is."""
    if isinstance(default, str):
        return text
    value, kind = _literal(text), type(default)
    if kind is float and type(value) in (int, float):
        return number(text, where)
    if kind in _KINDS and type(value) is not kind:
        raise InputError(f"{where} should be {_KINDS[kind]}, not {text!r}")
    return value


def _literal(text: str) -> Value:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return _FLAGS.get(text.lower(), text)
