"""A module and its loss taken together, and a batch's way to their device."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from types import SimpleNamespace
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from byzmd.common.errors import InputError
from byzmd.torch import labels

Loss: TypeAlias = Callable[[Any, Any], Tensor]


class Objective(nn.Module):
    """From a batch to its loss. Its parameters are the module's, and then those of the loss."""

    def __init__(self, module: nn.Module, loss: Loss | None, device: torch.device) -> None:
        super().__init__()
        self.module, self.loss, self.device = module, holder(loss), device
        self._compute = [loss]  # In a list, or a loss that is a module would be registered twice.

    def forward(self, batch: Any, flipped: bool) -> Tensor:
        output, target, loss = self.predict(batch)
        if flipped and (place := labels.target_place(batch)) is not None:
            wrong: Any = dict(batch) if isinstance(batch, Mapping) else list(batch)
            wrong[place] = target = labels.flipped(output, target)
            loss = self._compute[0](output, target) if self._compute[0] else self.predict(wrong)[2]
        elif flipped:
            raise InputError("the label-flip attack needs samples that have a target")
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise InputError(
                "the loss should be a tensor of one number, the batch's mean; with loss=None the "
                "module returns it: alone, first in a tuple, or under the name `loss`"
            )
        return loss.reshape(())

    def predict(self, batch: Any) -> tuple[Any, Any, Any]:
        """The output, the target and the loss. Samples without a target are their own."""
        batch, compute = moved(batch, self.device), self._compute[0]
        batch = batch if isinstance(batch, Mapping | list | tuple) else [batch]
        place = labels.target_place(batch)
        withheld = place if compute else None
        if isinstance(batch, Mapping):
            output = self.module(**{key: x for key, x in batch.items() if key != withheld})
            target = batch if place is None else batch[place]
        else:
            output, target = self.module(*batch[:withheld]), batch[-1]
        return output, target, compute(output, target) if compute else _own_loss(output)

    def gradients(self, loss: Tensor, parameters: Iterable[Tensor]) -> list[Tensor]:
        """A parameter that the batch did not reach has a gradient of 0."""
        self.zero_grad()
        if loss.requires_grad:
            torch.autograd.backward(loss)  # autograd.grad fails under reentrant checkpointing.
        found = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        self.zero_grad()
        return found

    def strays(self, loss: Tensor) -> list[Tensor]:
        """The parameters that `loss` depends on, but that neither part has registered."""
        own, found = set(self.parameters()), []
        waiting, seen = [loss.grad_fn], {loss.grad_fn}
        while waiting:
            node = waiting.pop()
            leaf = getattr(node, "variable", None)
            if isinstance(leaf, nn.Parameter) and leaf not in own:
                found.append(leaf.detach())
            earlier = {source for source, _ in getattr(node, "next_functions", ())} - seen
            seen |= earlier
            waiting += earlier
        return found


def _own_loss(output: Any) -> Any:
    if isinstance(output, Mapping):
        return output.get("loss")
    return getattr(output, "loss", output[0] if isinstance(output, tuple) else output)


def holder(function: object) -> nn.Module:
    """The module that a function is, or is a method of; an empty one for any other function."""
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, nn.Module) else nn.Module()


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
