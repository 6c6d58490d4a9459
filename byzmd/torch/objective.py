"""A module and its loss, taken together."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from byzmd.common.errors import InputError
from byzmd.torch import labels

Loss: TypeAlias = Callable[[Any, Any], Tensor]


class Objective(nn.Module):
    """From a batch to its loss. Its parameters are the module's, and then those of the loss."""

    def __init__(self, module: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.module = module
        self.loss = holder(loss)
        self._compute = [loss]  # In a list, or a loss that is a module would be registered twice.

    def forward(self, batch: Any, device: torch.device, flipped: bool) -> Tensor:
        output, target = labels.forward(self.module, batch, device)
        loss = self._compute[0](output, labels.flipped(output, target) if flipped else target)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise InputError("the loss should return a tensor of one number, the batch's mean")
        return loss.reshape(())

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


def holder(function: object) -> nn.Module:
    """The module that a function is, or is a method of; an empty one for any other function."""
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, nn.Module) else nn.Module()
