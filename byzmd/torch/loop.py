"""`join` for a module, and for a trainer that takes an epoch in each round."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from byzmd.common import Array, InputError, RunError
from byzmd.common.problems.layout import FIXED, MEASURED, TRAINED
from byzmd.loop import EXACT, Turns, take_turns
from byzmd.torch.state import layout_of, trainable


def join(module: nn.Module, address: str | None = None, **settings: Any) -> Turns:
    """A turn for each round. It starts with the master's weights in `module`, and sends the change.

    `settings` are `rows` and the flags of `byzmd worker`. Frozen parameters never travel.
    """
    if not isinstance(module, nn.Module):
        raise InputError("byzmd.torch.join takes a module; byzmd.join takes a dict of arrays")
    parts = dict.fromkeys(trainable(dict(module.named_parameters())), TRAINED)
    named = module.state_dict(keep_vars=True)
    for name, buffer in module.named_buffers():
        if name in named and not (buffer.is_sparse or buffer.is_complex()):
            limit = torch.inf if buffer.is_floating_point() else EXACT
            if (buffer.float().abs() < limit).all():  # The others cannot travel, and are fixed.
                parts[buffer] = MEASURED
    layout, digest = layout_of(named, parts), hashlib.sha256()
    for entry in layout.part(FIXED):
        values = named[entry.names[0]].detach().cpu().to_dense().contiguous()
        digest.update(values.reshape(-1).view(torch.uint8).numpy().data)
    dtype = getattr(torch, layout.dtype.__name__)

    def read() -> dict[str, Array]:
        now, arrays = module.state_dict(keep_vars=True), {}
        for name, part in ((entry.names[0], entry.part) for entry in layout.tensors):
            if part != FIXED:
                arrays[name] = now[name].detach().to("cpu", dtype).numpy()
            elif now[name].requires_grad:
                raise InputError(f"{name} was frozen when the loop joined: freeze it only later")
        return arrays

    def write(arrays: dict[str, Array]) -> None:
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        module.load_state_dict(tensors, strict=False)

    return take_turns(replace(layout, frozen=digest.hexdigest()), read, write, address, **settings)


class Epochs:
    """The turns of a trainer, which has to know beforehand how many epochs are `left`."""

    def __init__(self, turns: Turns) -> None:
        self.turns, self._turn = turns, next(turns, None)
        self.left = self._turn.rounds - self._turn.number + 1 if self._turn else 0

    def report(self, metrics: Mapping[str, Tensor | float]) -> None:
        if self._turn:
            self._turn.report(**metrics)

    def send(self) -> bool:
        """End an epoch, and take the master's next weights. False once they are the final ones."""
        self.left, self._turn = self.left - 1, next(self.turns, None)
        while self._turn and not self.left:  # A master that was resumed repeats some rounds.
            self._turn = next(self.turns, None)
        return self._turn is not None

    def check_finished(self) -> None:
        if self._turn:
            self.turns.close()
            raise RunError(
                f"the trainer has stopped in round {self._turn.number} of {self._turn.rounds}, so "
                "this site has left without the final weights: switch off its early stopping"
            )
