"""What a batch holds, what its targets mean, and how an attacker falsifies it."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import torch
from torch import Tensor

from byzmd.common.errors import InputError

PADDING = -100
TARGET_KEYS = ("labels", "label", "target")


def target_place(batch: Any) -> str | int | None:
    """The key or the index of a batch's target; None if it has only inputs."""
    if isinstance(batch, Mapping):
        return next((key for key in TARGET_KEYS if key in batch), None)
    return len(batch) - 1 if isinstance(batch, list | tuple) and len(batch) >= 2 else None


def sample_count(target: Any) -> int:
    """How much a batch counts in a mean over batches."""
    if isinstance(target, Mapping | list | tuple) and target:
        return sample_count(next(iter(target.values() if isinstance(target, Mapping) else target)))
    return len(target) if isinstance(target, Tensor) and target.ndim else 1


def _scores(output: Any) -> Any:
    """An output's `logits`, where Hugging Face models keep their scores, or else the output."""
    if isinstance(output, Mapping):
        return output.get("logits")
    return getattr(output, "logits", output)


def _class_axis(output: Any, target: Any) -> int | None:
    """Where `output` holds a score for each class, if `target` holds class numbers."""
    scores = _scores(output)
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


def hits(output: Any, target: Any, batch: Any) -> Tensor:
    """For each class, how many labels are predicted right, and of how many; 0 without classes."""
    axis = _class_axis(output, target)
    if axis is None:
        return torch.zeros(())
    predicted, classes = _scores(output).argmax(axis), _scores(output).shape[axis]
    if not isinstance(output, Tensor) and _repeats_the_input(target, batch):
        predicted, target = predicted[:, :-1], target[:, 1:]
    labelled = (target >= 0) & (target < classes)  # The others are padding.
    chosen = target[predicted == target], target[labelled]
    return torch.stack([x.long().bincount(minlength=classes) for x in chosen]).cpu().double()


def _repeats_the_input(target: Tensor, batch: Any) -> bool:
    """Hugging Face labels a causal language model with its input: each token predicts the next."""
    tokens = batch.get("input_ids") if isinstance(batch, Mapping) else None
    if not isinstance(tokens, Tensor) or target.ndim != 2 or tokens.shape != target.shape:
        return False
    return bool(((tokens.to(target.device) == target) | (target < 0)).all())


def flipped(output: Any, target: Any) -> Tensor:
    """Class k of K becomes K − 1 − k, a target y from 0 to 1 becomes 1 − y, any other −y."""
    if not isinstance(target, Tensor):
        raise InputError("the label-flip attack needs targets that are tensors")
    axis = _class_axis(output, target)
    if axis is not None:
        return torch.where(target >= 0, _scores(output).shape[axis] - 1 - target, target)
    return 1 - target if 0 <= target.min() <= target.max() <= 1 else -target


Trigger: TypeAlias = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def triggered(trigger: Trigger | None, share: float | None, batch: Any) -> list[Tensor]:
    """With the trigger in that share of its rows. For None in all, and only new labels count."""
    if not trigger or [*map(torch.is_tensor, batch)] != [True, True]:
        raise InputError("a backdoor needs TorchProblem's trigger, and samples of two tensors")
    new = trigger(*(part.clone() for part in batch))
    if share is None:
        return [new[0], new[1].masked_fill(new[1] == batch[1], PADDING)]
    kept = torch.rand(len(batch[1])) >= share
    return [part.index_put((kept,), old[kept]) for part, old in zip(new, batch, strict=True)]
