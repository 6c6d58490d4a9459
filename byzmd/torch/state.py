"""A module's tensors in three parts, and the state dict that puts them together again.

The trained parameters are the run's flat weights, and BatchNorm's running statistics its flat
buffers. The rest is the fixed state, which also holds a layout of all three: that lets a worker
check its module against the master's, and a run folder be read without any module.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from byzmd.common.arrays import Array
from byzmd.common.errors import InputError
from byzmd.common.files.formats import check_format
from byzmd.common.files.model_folder import MODEL

FORMAT = 1
LAYOUT = "/layout"
OF_THE_LOSS = "/loss/"
"""Starts the names of the loss's trained parameters. Its other tensors are each machine's own."""


class ModuleState:
    def __init__(self, module: nn.Module, loss: nn.Module, statistics: Iterable[Tensor]) -> None:
        own = dict(module.named_parameters())
        shared = set(own.values())
        extra = {OF_THE_LOSS + name: p for name, p in loss.named_parameters() if p not in shared}
        trained = {name: p for name, p in (own | extra).items() if p.requires_grad}
        _check_trained(trained)
        self.trained: list[Tensor] = list(trained.values())
        self.statistics = list(statistics)
        is_double = any(p.dtype == torch.float64 for p in self.trained)
        self.dtype = np.dtype(np.float64 if is_double else np.float32)
        names: dict[Tensor, list[str]] = {t: [] for t in (*self.trained, *self.statistics)}
        for name, value in module.state_dict(keep_vars=True).items():
            if isinstance(value, Tensor):
                names.setdefault(value, []).append(name)  # Tied tensors have several names.
        names |= {p: [name] for name, p in extra.items() if p.requires_grad}
        parts = dict.fromkeys(self.trained, "trained") | dict.fromkeys(self.statistics, "measured")
        self._layout = [_entry(names[t], t, parts.get(t, "fixed")) for t in names]
        self._untrained = {names[t][0]: t for t in names if parts.get(t) != "trained"}
        self._module = module
        self._unchanged = self._copy_buffers()

    def _copy_buffers(self) -> dict[str, Tensor]:
        """The fixed buffers, which a forward pass may write to."""
        fixed = {entry["names"][0] for entry in self._layout if entry["part"] == "fixed"}
        buffers = self._module.named_buffers()
        return {name: t.detach().to_dense().clone() for name, t in buffers if name in fixed}

    def changed_buffers(self) -> list[str]:
        """Those that training has changed on this machine alone, apart from BatchNorm's counter."""
        return [
            name
            for name, now in self._copy_buffers().items()
            if not (name.endswith("num_batches_tracked") or torch.equal(now, self._unchanged[name]))
        ]

    def flatten(self, tensors: Sequence[Tensor]) -> Array:
        flat = np.empty(sum(tensor.numel() for tensor in tensors), self.dtype)
        for piece, tensor in zip(_pieces(flat, [t.shape for t in tensors]), tensors, strict=True):
            piece.copy_(tensor.detach().to_dense())
        return flat

    @torch.no_grad()
    def assign(self, tensors: Sequence[Tensor], flat: Array) -> None:
        for tensor, piece in zip(tensors, _pieces(flat, [t.shape for t in tensors]), strict=True):
            tensor.copy_(piece)

    def fixed(self) -> bytes:
        layout = json.dumps({"format": FORMAT, "tensors": self._layout}).encode()
        # Copies, since safetensors refuses views of one storage.
        tensors = {
            name: tensor.detach().to("cpu", copy=True).to_dense().contiguous()
            for name, tensor in (self._untrained | self._unchanged).items()
        }
        tensors[LAYOUT] = torch.frombuffer(bytearray(layout), dtype=torch.uint8)
        return safetensors.torch.save(tensors)

    @torch.no_grad()
    def load_fixed(self, state: bytes) -> None:
        layout, tensors = _read(state, Path("the run's model"))
        for theirs, ours in zip_longest(layout, self._layout):
            if theirs != ours:
                raise InputError(
                    f"this module is not the run's: it has {_describe(ours)} "
                    f"where the run's has {_describe(theirs)}"
                )
        for name, tensor in self._untrained.items():
            tensor.copy_(tensors[name].to_sparse() if tensor.is_sparse else tensors[name])
        self._unchanged = self._copy_buffers()


def state_dict(folder: str | PathLike[str]) -> dict[str, Tensor]:
    """The whole model in a run folder, or in the folder that a worker kept, on the CPU.

    It is ready for `module.load_state_dict`, frozen parameters and BatchNorm's statistics included.
    """
    return {name: t for name, t in _stored(folder).items() if not name.startswith(OF_THE_LOSS)}


def loss_state_dict(folder: str | PathLike[str]) -> dict[str, Tensor]:
    """The trained parameters of the loss, for `loss.load_state_dict(..., strict=False)`."""
    return {
        name.removeprefix(OF_THE_LOSS): tensor
        for name, tensor in _stored(folder).items()
        if name.startswith(OF_THE_LOSS)
    }


def _stored(folder: str | PathLike[str]) -> dict[str, Tensor]:
    from byzmd.master.record.latest import latest_model  # A worker loads none of the master.

    stored = latest_model(Path(folder))
    if stored.fixed is None:
        raise InputError(f"the model in {folder} is not of a TorchProblem; byzmd.load reads it")
    layout, tensors = _read(stored.fixed, Path(folder) / MODEL)
    for part, flat in (("trained", stored.weights), ("measured", stored.buffers)):
        entries = [entry for entry in layout if entry["part"] == part]
        if flat is not None:
            for entry, piece in zip(
                entries, _pieces(flat, [e["shape"] for e in entries]), strict=True
            ):
                tensors[entry["names"][0]] = piece.to(getattr(torch, entry["dtype"]), copy=True)
    return {name: tensors[entry["names"][0]] for entry in layout for name in entry["names"]}


def _check_trained(trained: Mapping[str, Tensor]) -> None:
    if not trained:
        raise InputError("the module has no parameter to train: none has requires_grad set")
    for name, parameter in trained.items():
        if isinstance(parameter, nn.UninitializedParameter):
            raise InputError(f"{name} is lazy and has no shape yet: call the module once first")
        if parameter.is_complex():
            raise InputError(f"{name} is complex; store it as real numbers (torch.view_as_real)")


def _pieces(flat: Array, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
    """Views of `flat`, one of each shape."""
    sizes = [math.prod(shape) for shape in shapes]
    if flat.shape != (sum(sizes),):
        raise InputError(f"the module takes {sum(sizes):,} numbers, not an array of {flat.shape}")
    whole = torch.from_numpy(np.require(flat, requirements=("C", "W")))
    pieces = torch.split(whole, sizes)
    return [piece.view(tuple(shape)) for piece, shape in zip(pieces, shapes, strict=True)]


def _entry(names: list[str], tensor: Tensor, part: str) -> dict[str, Any]:
    dtype = str(tensor.dtype).removeprefix("torch.")
    return {"names": names, "shape": list(tensor.shape), "dtype": dtype, "part": part}


def _describe(entry: dict[str, Any] | None) -> str:
    if entry is None:
        return "nothing"
    return f"{' = '.join(entry['names'])} ({entry['part']}, {entry['dtype']} {entry['shape']})"


def _read(state: bytes, source: Path) -> tuple[list[dict[str, Any]], dict[str, Tensor]]:
    try:
        tensors = safetensors.torch.load(state)
        about = json.loads(tensors.pop(LAYOUT).numpy().tobytes())
        found, layout = about["format"], about["tensors"]
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{source} is damaged or not of a TorchProblem: {error}") from None
    check_format(source, found, FORMAT)
    return layout, tensors
