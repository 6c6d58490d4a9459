"""A module and its loss taken together, what a batch holds, and how an attacker falsifies it."""

import copy
import dataclasses
from collections import UserDict
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from types import SimpleNamespace
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from byzmd.common import InputError

Loss: TypeAlias = Callable[[Any, Any], Tensor]
Trigger: TypeAlias = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

PADDING = -100
TARGET_KEYS = ("labels", "label", "target")


class Objective(nn.Module):
    """From a batch to its loss. Its parameters are the module's, and then those of the loss."""

    def __init__(self, module: nn.Module, loss: Loss | None, device: torch.device) -> None:
        super().__init__()
        self.module, self.loss, self.device = module, holder(loss), device
        self._compute = [loss]  # In a list, or a loss that is a module would be registered twice.

    def forward(self, batch: Any, flipped: bool) -> Tensor:
        output, target, loss = self.predict(batch)
        if flipped and (place := _target_place(batch)) is not None:
            wrong: Any = dict(batch) if isinstance(batch, Mapping) else list(batch)
            wrong[place] = target = _flipped(output, target)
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
        place = _target_place(batch)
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

    Whatever has a method `to` is a leaf: a PackedSequence's batch sizes stay on the CPU. So is a
    batch of texts. A tokenizer's output has a `to` as well, but its tensors are needed.
    """
    first = alike[0]
    is_texts = isinstance(first, list | tuple) and all(isinstance(x, str) for x in first)
    if is_texts or (hasattr(type(first), "to") and not isinstance(first, UserDict)):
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


def _target_place(batch: Any) -> str | int | None:
    """The key or the index of a batch's target; None if it has only inputs."""
    if isinstance(batch, Mapping):
        return next((key for key in TARGET_KEYS if key in batch), None)
    return len(batch) - 1 if isinstance(batch, list | tuple) and len(batch) >= 2 else None


def scores_of(output: Any) -> Any:
    """An output's `logits`, where Hugging Face models keep their scores, or else the output."""
    if isinstance(output, Mapping):
        return output.get("logits")
    return getattr(output, "logits", output)


def class_axis(output: Any, target: Any) -> int | None:
    """Where `output` holds a score for each class, if `target` holds class numbers."""
    scores = scores_of(output)
    if not (isinstance(scores, Tensor) and isinstance(target, Tensor)):
        return None
    if target.is_floating_point() or scores.ndim < 2:
        return None
    last = scores.ndim - 1
    # The order matters when two axes are equally long. Logits of tokens have the classes last.
    for axis in (last, 1) if scores is not output and scores.ndim == 3 else (1, last):
        if scores.shape[axis] > 1 and scores.select(axis, 0).shape == target.shape:
            return axis
    return None


def _flipped(output: Any, target: Any) -> Tensor:
    """Class k of K becomes K − 1 − k, a target y from 0 to 1 becomes 1 − y, any other −y."""
    if not isinstance(target, Tensor):
        raise InputError("the label-flip attack needs targets that are tensors")
    axis = class_axis(output, target)
    if axis is not None:
        return torch.where(target >= 0, scores_of(output).shape[axis] - 1 - target, target)
    return 1 - target if 0 <= target.min() <= target.max() <= 1 else -target


def triggered(trigger: Trigger | None, share: float | None, batch: Any) -> list[Tensor]:
    """With the trigger in that share of its rows. For None in all, and only new labels count."""
    if not trigger or [*map(torch.is_tensor, batch)] != [True, True]:
        raise InputError("a backdoor needs TorchProblem's trigger, and samples of two tensors")
    new = trigger(*(part.clone() for part in batch))
    if share is None:
        return [new[0], new[1].masked_fill(new[1] == batch[1], PADDING)]
    kept = torch.rand(len(batch[1])) >= share
    return [part.index_put((kept,), old[kept]) for part, old in zip(new, batch, strict=True)]
