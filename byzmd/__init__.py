"""Federated training that still works when workers crash, corrupt messages or lie.

The names below are the public API; docs/reference/api.md describes them. Each is imported on first
use, so that a worker loads none of the master.
"""

import importlib
from typing import TYPE_CHECKING, Any

from byzmd.common import VERSION as __version__

if TYPE_CHECKING:
    from byzmd.aggregator import Aggregate, Aggregator
    from byzmd.api import run, simulate
    from byzmd.common.defenses.base import Round, Setting, Verdict
    from byzmd.common.errors import ByzmdError, InputError, RunError
    from byzmd.common.problems.base import Shard
    from byzmd.common.theory import Constants
    from byzmd.loop import join
    from byzmd.model import load

_MODULES = {
    "aggregator": ("Aggregate", "Aggregator"),
    "api": ("run", "simulate"),
    "common.defenses.base": ("Round", "Setting", "Verdict"),
    "common.errors": ("ByzmdError", "InputError", "RunError"),
    "common.problems.base": ("Shard",),
    "common.theory": ("Constants",),
    "loop": ("join",),
    "model": ("load",),
}
__all__ = ["__version__", "join", "load", "run", "simulate"]
__all__ += ["Aggregate", "Aggregator", "Constants", "Round", "Setting", "Shard", "Verdict"]
__all__ += ["ByzmdError", "InputError", "RunError"]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"byzmd.{module}"), name)
    raise AttributeError(f"module 'byzmd' has no attribute {name!r}")
