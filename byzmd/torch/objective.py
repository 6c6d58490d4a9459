"""A module and its loss, taken together."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from byzmd.common.errors import InputError
from byzmd.torch import labels
from byzmd.torch.devices import moved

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
