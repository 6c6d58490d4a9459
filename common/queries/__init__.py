"""One file for each thing that a site can be asked. The file's name is the query's."""

import functools
import importlib
import pkgutil
from typing import Any

from byzmd.common import RunError, printable
from byzmd.common.queries.base import Query


@functools.cache
def query_named(name: str) -> type[Query[Any]]:
    """Only now is its file loaded, so a worker starts without what its job does not need."""
    if name in (module.name for module in pkgutil.iter_modules(__path__)):
        importlib.import_module(f"{__name__}.{name}")
    if name not in Query.kinds:
        unknown = f"the master asks for {printable(name, 40)!r}, which is no query of this byzmd"
        raise RunError(f"{unknown}: upgrade the worker", unknown)
    return Query.kinds[name]
