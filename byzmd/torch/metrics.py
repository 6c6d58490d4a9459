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

from byzmd.common.errors import InputError
from byzmd.torch import labels
from byzmd.torch.objective import Objective, mapped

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
    tally = torch.zeros(())

    def measure_held() -> None:
        output, target = map(_whole, zip(*held, strict=True))
        for name, metric in metrics.items():
            terms[name].append((float(metric(output, target)), len(held)))
        del held[:], sizes[:]

    for batch in batches:
        with (divisors := _Divisors()):
            output, target, loss = objective.predict(batch)
        tally = tally + (hits := labels.hits(output, target, batch))
        count = float(hits[1].sum()) if hits.ndim else labels.sample_count(target)
        share = divisors.found[0] if divisors.found else count
        if share and "loss" not in metrics:  # The mean of no labels is NaN.
            terms["loss"].append((float(loss), share))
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


def _by_class(tally: Tensor) -> dict[str, float]:
    if not tally.any():
        return {}
    right, labelled = tally
    shown = labelled.nonzero().flatten().tolist() if len(labelled) <= MOST_CLASSES else []
    recalls = {f"recall[{k}]": float(right[k] / labelled[k]) for k in shown}
    return {"accuracy": float(right.sum() / labelled.sum())} | recalls


def _whole(batches: tuple[Any, ...]) -> Any:
    if isinstance(batches[0], list) and not any(isinstance(x, Tensor) for x in batches[0]):
        return [sample for batch in batches for sample in batch]  # Such as texts, or boxes.
    return mapped(_joined, *batches)


def _joined(*parts: Any) -> Any:
    """The batches as one. Those of shorter sequences are padded, labels by a negative number."""
    if not isinstance(parts[0], Tensor):
        return parts[0]
    if not parts[0].ndim:
        return torch.stack(parts).mean(dtype=torch.float32)
    longest = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]
    filler = 0 if parts[0].is_floating_point() or not parts[0].is_signed() else labels.PADDING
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
