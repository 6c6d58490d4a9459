"""A module's tensors in three parts, and the state dict that puts them together again.

The trained parameters are the run's flat weights, and BatchNorm's running statistics its flat
buffers. The rest is the fixed state, which also holds a layout of all three: that lets a worker
check its module against the master's, and a run folder be read without any module.
"""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from byzmd.common import Array, InputError
from byzmd.common.brief import LOOP
from byzmd.common.problems.layout import FIXED, MEASURED, TRAINED, Entry, Layout

LAYOUT = "/layout"
OF_THE_LOSS = "/loss/"
"""Starts the names of the loss's trained parameters. Its other tensors are each machine's own."""


class ModuleState:
    """The members of a problem that need no data."""

    def __init__(self, module: nn.Module, loss: nn.Module, statistics: Iterable[Tensor]) -> None:
        own = dict(module.named_parameters())
        shared = set(own.values())
        extra = {OF_THE_LOSS + name: p for name, p in loss.named_parameters() if p not in shared}
        self.trained = trainable(own | extra)
        self._statistics = list(statistics)
        parts = dict.fromkeys(self.trained, TRAINED) | dict.fromkeys(self._statistics, MEASURED)
        named = module.state_dict(keep_vars=True) | {n: p for n, p in extra.items() if p in parts}
        self._layout = layout_of(named, parts)
        untrained = (entry.names[0] for entry in self._layout.tensors if entry.part != TRAINED)
        self._untrained: dict[str, Tensor] = {name: named[name] for name in untrained}
        self._module, self.dtype = module, getattr(torch, self._layout.dtype.__name__)
        self._unchanged, self.buffer_count = self._copy_buffers(), self._layout.size(MEASURED)
        self.shapes = [tuple(parameter.shape) for parameter in self.trained]

    def initial_weights(self) -> Array:
        return self.flatten(self.trained)

    def load_buffers(self, buffers: Array) -> None:
        self._assign(self._statistics, buffers)

    def _copy_buffers(self) -> dict[str, Tensor]:
        """The fixed buffers, which a forward pass may write to."""
        fixed = {entry.names[0] for entry in self._layout.part(FIXED)}
        buffers = self._module.named_buffers()
        return {name: t.detach().to_dense().clone() for name, t in buffers if name in fixed}

    def _changed_buffers(self) -> list[str]:
        """Those that training has changed on this machine alone, apart from BatchNorm's counter."""
        return [
            name
            for name, now in self._copy_buffers().items()
            if not (name.endswith("num_batches_tracked") or torch.equal(now, self._unchanged[name]))
        ]

    def flatten(self, tensors: Sequence[Tensor]) -> Array:
        pieces = [t.detach().to_dense().flatten().to("cpu", self.dtype) for t in tensors]
        return torch.cat([torch.zeros(0, dtype=self.dtype), *pieces]).numpy()

    @torch.no_grad()
    def _assign(self, tensors: Sequence[Tensor], flat: Array) -> None:
        whole = torch.from_numpy(np.require(flat, requirements=("C", "W")))
        pieces = torch.split(whole, [tensor.numel() for tensor in tensors])
        for tensor, piece in zip(tensors, pieces, strict=True):
            tensor.copy_(piece.view_as(tensor))

    def fixed_state(self) -> bytes:
        # Copies, since safetensors refuses views of one storage.
        tensors = {
            name: tensor.detach().to("cpu", copy=True).to_dense().contiguous()
            for name, tensor in (self._untrained | self._unchanged).items()
        }
        tensors[LAYOUT] = torch.frombuffer(bytearray(self._layout.to_json()), dtype=torch.uint8)
        return safetensors.torch.save(tensors)

    @torch.no_grad()
    def load_fixed_state(self, state: bytes) -> None:
        layout, tensors = _read(state)
        self._layout.check(layout)
        for name, tensor in self._untrained.items():
            tensor.copy_(tensors[name].to_sparse() if tensor.is_sparse else tensors[name])
        self._unchanged.update(self._copy_buffers())


def state_dict(folder: str | PathLike[str]) -> dict[str, Tensor]:
    """The model in a run folder, or in one that a worker kept, for `module.load_state_dict`.

    It has BatchNorm's statistics and, unless it is of a loop, the frozen parameters.
    """
    return {name: t for name, t in _stored(folder).items() if not name.startswith(OF_THE_LOSS)}


def loss_state_dict(folder: str | PathLike[str]) -> dict[str, Tensor]:
    """The trained parameters of the loss, for `loss.load_state_dict(..., strict=False)`."""
    named = _stored(folder).items()
    return {name.removeprefix(OF_THE_LOSS): t for name, t in named if name.startswith(OF_THE_LOSS)}


def _stored(folder: str | PathLike[str]) -> dict[str, Tensor]:
    from byzmd.master.record.result import latest_model  # A worker loads none of the master.

    stored = latest_model(Path(folder))
    if stored.fixed is None:
        raise InputError(f"the model in {folder} is not of a TorchProblem; byzmd.load reads it")
    is_loop = stored.problem.name == LOOP
    layout, tensors = (Layout.from_json(stored.fixed), {}) if is_loop else _read(stored.fixed)
    arrays = layout.named(stored.weights, stored.buffers)
    for entry in layout.tensors:
        if (name := entry.names[0]) in arrays:
            tensors[name] = torch.tensor(arrays[name], dtype=getattr(torch, entry.dtype))
        if name in tensors:
            tensors |= dict.fromkeys(entry.names, tensors[name])
    return tensors


def layout_of(named: Mapping[str, Any], parts: Mapping[Tensor, str]) -> Layout:
    """The tensors of `parts` in their order, and then the others of `named`, which are fixed."""
    names: dict[Tensor, list[str]] = {tensor: [] for tensor in parts}
    for name, value in named.items():
        if isinstance(value, Tensor):
            names.setdefault(value, []).append(name)
    return Layout(
        tuple(
            Entry((*own,), (*t.shape,), str(t.dtype).removeprefix("torch."), parts.get(t, FIXED))
            for t, own in names.items()
        )
    )


def trainable(parameters: Mapping[str, Tensor]) -> list[Tensor]:
    trained = {name: p for name, p in parameters.items() if p.requires_grad}
    if not trained:
        raise InputError("the module has no parameter to train: none has requires_grad set")
    for name, parameter in trained.items():
        if isinstance(parameter, nn.UninitializedParameter):
            raise InputError(f"{name} is lazy and has no shape yet: call the module once first")
        if parameter.is_complex():
            raise InputError(f"{name} is complex; store it as real numbers (torch.view_as_real)")
    return list(trained.values())


def _read(state: bytes) -> tuple[Layout, dict[str, Tensor]]:
    try:
        tensors = safetensors.torch.load(state)
        return Layout.from_json(tensors.pop(LAYOUT).numpy().tobytes()), tensors
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"the run's model is damaged or not of a TorchProblem: {error}") from None
