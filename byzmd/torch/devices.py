"""The tensors inside a batch or an output, and their way to a device."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from types import SimpleNamespace
from typing import Any

import torch


def mapped(change: Callable[..., Any], *alike: Any) -> Any:
    """`change` of the corresponding leaves of values that are built alike, in the same containers.

    Whatever has a method `to` is a leaf: a PackedSequence's batch sizes stay on the CPU.
    """
    first = alike[0]
    if callable(getattr(type(first), "to", None)):
        return change(*alike)
    if isinstance(first, Mapping):
        same = copy.copy(first) if isinstance(first, MutableMapping) else {}
        for key in first:
            same[key] = mapped(change, *(one[key] for one in alike))
        return same
    if isinstance(first, list | tuple):
        items = [mapped(change, *parts) for parts in zip(*alike, strict=True)]
        return getattr(first, "_make", type(first))(items)
    if dataclasses.is_dataclass(first) or isinstance(first, SimpleNamespace):
        record = copy.copy(first)
        for name in getattr(first, "__dataclass_fields__", None) or vars(first):
            value = mapped(change, *(getattr(one, name) for one in alike))
            object.__setattr__(record, name, value)  # Past its own, as it may be frozen.
        return record
    return change(*alike)


def moved(value: Any, device: torch.device) -> Any:
    if device.type == "cpu":
        return value
    return mapped(lambda leaf: leaf.to(device) if hasattr(leaf, "to") else leaf, value)
