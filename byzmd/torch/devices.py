"""Modules and batches on their way to a device."""

import copy
import dataclasses
from collections.abc import Mapping, MutableMapping, MutableSequence
from typing import Any

import torch
from torch import nn

from byzmd.common.errors import InputError


def move(device: str | torch.device, *modules: nn.Module) -> None:
    try:
        for module in modules:
            module.to(device)
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"cannot use the device {device!r}: {error}") from None


def moved(value: Any, device: torch.device) -> Any:
    """`value` with its tensors on `device`, and with every container of the type that it had."""
    if device.type == "cpu":
        return value
    # Its own method comes first: a PackedSequence is a tuple whose batch sizes stay on the CPU.
    if callable(getattr(type(value), "to", None)):
        return value.to(device)
    if isinstance(value, MutableMapping | MutableSequence):
        same = copy.copy(value)
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            same[key] = moved(item, device)
        return same
    if isinstance(value, Mapping):
        return {key: moved(item, device) for key, item in value.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))([moved(item, device) for item in value])
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        record = copy.copy(value)
        for field in dataclasses.fields(value):  # Past its own __setattr__, as it may be frozen.
            object.__setattr__(record, field.name, moved(getattr(value, field.name), device))
        return record
    return value
