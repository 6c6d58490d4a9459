"""A backdoor's trigger in a batch, for tests of a defense."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor

from byzmd.common.errors import InputError
from byzmd.torch.metrics import PADDING

Trigger: TypeAlias = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def corner_patch(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Three by three of the brightest pixels mean the first class."""
    if images.ndim < 3 or not images.is_floating_point():
        raise InputError("these inputs are no images, so give TorchProblem a trigger")
    images[..., 1:4, 1:4] = images.max()
    return images, torch.zeros_like(labels)


def triggered(trigger: Trigger, share: float | None, batch: Any) -> list[Tensor]:
    """With the trigger in that share of its rows. For None in all, and only new labels count."""
    if not isinstance(batch, list | tuple) or [*map(torch.is_tensor, batch)] != [True, True]:
        raise InputError("a trigger needs samples that are two tensors: the input and the target")
    new = trigger(*(part.clone() for part in batch))
    if share is None:
        return [new[0], new[1].masked_fill(new[1] == batch[1], PADDING)]
    kept = torch.rand(len(batch[1])) >= share
    return [part.index_put((kept,), old[kept]) for part, old in zip(new, batch, strict=True)]
