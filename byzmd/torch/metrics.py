"""A module's metrics on a whole dataset, which do not depend on how it is cut into batches."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from statistics import fmean
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from byzmd.common import InputError
from byzmd.torch.objective import PADDING, Objective, class_axis, mapped, scores_of

Measure: TypeAlias = Callable[[Any, Any], Tensor | float]
"""From the outputs and the targets of a whole dataset to one number."""

MOST_HELD = 2**28
"""Numbers kept for the user's metrics at a time: 1 GiB. A language model's logits can be more."""
MOST_CLASSES = 30
"""With more, the recall of each would crowd out the other metrics."""


def score(
    objective: Objective, batches: Iterable[Any], metrics: Mapping[str, Measure]
) -> dict[str, float]:
    terms: dict[str, list[tuple[float, float]]] = {name: [] for name in ("loss", *metrics)}
    held: list[tuple[Any, Any]] = []
    sizes: list[int] = []
    tally, is_sum = torch.zeros(()), getattr(objective.loss, "reduction", None) == "sum"

    def measure_held() -> None:
        output, target = map(_whole, zip(*held, strict=True))
        for name, metric in metrics.items():
            terms[name].append((float(metric(output, target)), len(held)))
        del held[:], sizes[:]

    for batch in batches:
        with (divisors := _Divisors()):
            output, target, loss = objective.predict(batch)
        tally = tally + (hits := _hits(output, target, batch))
        count = float(hits[1].sum()) if hits.ndim else _sample_count(target)
        share = divisors.found[0] if divisors.found else count
        if share and "loss" not in metrics:  # The mean of no labels is NaN.
            terms["loss"].append((float(loss) / (share if is_sum else 1), share))
        if sum(sizes) > MOST_HELD:
            warnings.warn("the outputs exceed 1 GiB: `metrics` are means over parts", stacklevel=2)
            measure_held()
        if metrics:
            held.append((output, target))
            mapped(lambda x: sizes.append(x.numel() if isinstance(x, Tensor) else 0), held[-1])
    if held:
        measure_held()
    if not terms["loss"]:
        raise InputError("the dataset for the metrics is empty, or has no labels")
    means = {name: fmean(*zip(*pairs, strict=True)) for name, pairs in terms.items()}
    return _by_class(tally) | means


def _sample_count(target: Any) -> int:
    """How much a batch counts in a mean over batches."""
    if isinstance(target, Mapping | list | tuple) and target:
        return _sample_count(next(iter(target.values() if isinstance(target, Mapping) else target)))
    return len(target) if isinstance(target, Tensor) and target.ndim else 1


def _hits(output: Any, target: Any, batch: Any) -> Tensor:
    """For each class, how many labels are predicted right, and of how many; 0 without classes."""
    axis = class_axis(output, target)
    if axis is None:
        return torch.zeros(())
    predicted, classes = scores_of(output).argmax(axis), scores_of(output).shape[axis]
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


def _by_class(tally: Tensor) -> dict[str, float]:
    if not tally.any():
        return {}
    right, labelled = tally
    shown = labelled.nonzero().flatten().tolist() if len(labelled) <= MOST_CLASSES else []
    recalls = {f"recall[{k}]": float(right[k] / labelled[k]) for k in shown}
    return {"accuracy": float(right.sum() / labelled.sum())} | recalls


def _whole(batches: tuple[Any, ...]) -> Any:
    is_by_sample = isinstance(batches[0], list) and not any(map(torch.is_tensor, batches[0]))
    return _joined(*batches) if is_by_sample else mapped(_joined, *batches)  # Such as boxes.


def _joined(*parts: Any) -> Any:
    """The batches as one. Those of shorter sequences are padded, labels by a negative number."""
    if isinstance(parts[0], list | tuple) and not hasattr(parts[0], "to"):
        return [sample for part in parts for sample in part]
    if not isinstance(parts[0], Tensor):
        return parts[0]
    if not parts[0].ndim:
        return torch.stack(parts).mean(dtype=torch.float32)
    longest = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]
    filler = 0 if parts[0].is_floating_point() or not parts[0].is_signed() else PADDING
    whole = parts[0].new_full((sum(map(len, parts)), *longest), filler)
    for place, part in zip(torch.split(whole, list(map(len, parts))), parts, strict=True):
        place[tuple(map(slice, part.shape))] = part
    return whole


class _Divisors(TorchFunctionMode):
    """What PyTorch's means over class labels divide by: the weights of the labels not ignored.

    It sees them wherever they are called, so also inside a model that returns its own loss.
    """

    def __init__(self) -> None:
        self.found: list[float] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (functional.cross_entropy, functional.nll_loss):
            call = inspect.signature(func).bind(*args, **kwargs or {})
            call.apply_defaults()
            target, weight = call.arguments["target"], call.arguments["weight"]
            if call.arguments["reduction"] == "mean" and not target.is_floating_point():
                kept = target[target != call.arguments["ignore_index"]]
                self.found.append(len(kept) if weight is None else float(weight[kept].sum()))
        return func(*args, **kwargs or {})
