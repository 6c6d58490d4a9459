"""What a batch holds, and what its targets mean."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from byzmd.common.errors import InputError
from byzmd.torch.devices import moved

TARGET_KEYS = ("labels", "label", "target")


def forward(module: nn.Module, batch: Any, device: torch.device) -> tuple[Any, Any]:
    """The module's output on a batch, and the batch's target."""
    batch = moved(batch, device)
    if isinstance(batch, list | tuple) and len(batch) >= 2:
        *inputs, target = batch
        return module(*inputs), target
    if isinstance(batch, Mapping):
        for key in TARGET_KEYS:
            if key in batch:
                return module(**{k: v for k, v in batch.items() if k != key}), batch[key]
    raise InputError(
        "a sample should be (input, ..., target), or a dict of the module's keyword arguments "
        f"with the target under one of {', '.join(TARGET_KEYS)}"
    )


def sample_count(target: Any) -> int:
    """How much a batch counts in a mean over batches."""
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


def hits(output: Any, target: Any, batch: Any) -> tuple[int, int]:
    """How many labels are predicted right, and of how many. Negative ones are padding."""
    axis = _class_axis(output, target)
    if axis is None:
        return 0, 0
    predicted = _scores(output).argmax(axis)
    if not isinstance(output, Tensor) and _repeats_the_input(target, batch):
        predicted, target = predicted[:, :-1], target[:, 1:]
    return int((predicted == target).sum()), int((target >= 0).sum())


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
