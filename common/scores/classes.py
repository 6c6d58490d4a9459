"""The tally of a classifier: counts by class, histograms of scores, and bins of probability."""

from typing import NamedTuple

import numpy as np

from byzmd.common import Array
from byzmd.common.scores.base import LOSS, ROWS, SCORED, Figures, Scorer, are_counts, wilson

MOST_BINS, FEWEST_BINS, ALL_BINS = 512, 16, 4096
"""Bins in one class's histogram of scores, and in all together. 512 give the AUC to about 1e-4."""
PROBABILITY_BINS = 10
ALL_BINS_Z = 2.81
"""Standard errors within which all ten bins lie together, 95% of the time."""
YES = ("1", "true", "yes", "y", "pos", "positive")
"""Labels that name the positive class whether or not it is the rarer one."""


class _Parts(NamedTuple):
    """Views of one tally."""

    counts: Array
    """For each class: its rows, the rows predicted as it, and those that are both."""
    calibration: Array
    """For each bin of probability: its rows, their summed probability, and how many came true."""
    histograms: Array
    """For each scored class: the scores of the other rows, then of its own."""


class ClassScorer(Scorer):
    """Two classes have one score, the second's. More have one each, against the rest."""

    def __init__(self, classes: tuple[str, ...]) -> None:
        self._classes = classes
        self._scored = np.arange(len(classes)) if len(classes) > 2 else np.array([1])
        self._bins = int(np.clip(ALL_BINS // len(self._scored), FEWEST_BINS, MOST_BINS))
        sizes = [3, 3 * len(classes), 3 * PROBABILITY_BINS, 2 * len(self._scored) * self._bins]
        *self._starts, self.size = np.cumsum(sizes).tolist()

    def _parts(self, tally: Array) -> _Parts:
        _, counts, calibration, histograms = np.split(tally, self._starts)
        histograms = histograms.reshape(-1, 2, self._bins)
        return _Parts(counts.reshape(3, -1), calibration.reshape(3, -1), histograms)

    def tally(
        self, probabilities: Array, target: Array, losses: Array, least_rows: int = 1
    ) -> Array:
        """`probabilities` has a line for each class. A target of -1 is a class unknown to it.

        No bin has fewer than `least_rows`. If a class has, there is no tally: one without that
        class would give wrong figures.
        """
        if np.unique(target, return_counts=True)[1].min() < least_rows:
            return np.zeros(0)
        tally, known, count = np.zeros(self.size), target >= 0, len(self._classes)
        parts, predicted = self._parts(tally), probabilities.argmax(0)
        tally[[ROWS, SCORED, LOSS]] = len(target), known.sum(), losses[known].sum()
        sets = target[known], predicted, predicted[predicted == target]
        parts.counts[:] = [np.bincount(members, minlength=count) for members in sets]
        claim = probabilities[1] if count == 2 else probabilities.max(0)
        true = target == (1 if count == 2 else predicted)
        bins = _bin(_in_runs(claim, least_rows, claim), PROBABILITY_BINS)
        parts.calibration[:] = [np.bincount(bins, w, PROBABILITY_BINS) for w in (None, claim, true)]
        for histogram, index in zip(parts.histograms, self._scored, strict=True):
            own = probabilities[index].clip(1e-300, 1 - 1e-16)
            places = _places(np.log(own * (count - 1) / (1 - own)))
            sides = places[target != index], places[target == index]
            for counts, side, other in zip(histogram, sides, sides[::-1], strict=True):
                bins = _bin(_in_runs(side, least_rows, other), self._bins)
                counts[:] = np.bincount(bins, minlength=self._bins)
        return tally

    def is_consistent(self, tally: Array) -> bool:
        counts, (rows, claimed, true), histograms = self._parts(tally)
        actual, predicted, correct = counts
        own, total = actual[self._scored], tally[ROWS]
        totals = [actual.sum(), predicted.sum(), rows.sum()]
        return bool(
            (tally >= 0).all()
            and are_counts(tally[[ROWS, SCORED]], counts, rows, true, histograms)
            and totals == [tally[SCORED], total, total]
            and (correct <= np.minimum(actual, predicted)).all()
            and (np.array([claimed, true]) <= rows * (1 + 1e-9)).all()
            and np.array_equal(histograms.sum(2), np.c_[total - own, own])
        )

    def rescore(self, tally: Array, rows: Array, odds: Array, outcomes: Array) -> None:
        """For two classes: make the histograms anew, from so many rows at each of the log-odds."""
        bins = _bin(_places(odds), self._bins)
        for side, counts in enumerate(self._parts(tally).histograms[0]):
            counts[:] = np.bincount(bins, rows * (outcomes == side), self._bins)

    def figures(self, tally: Array, positive: str | None = None) -> Figures:
        """With more than two classes, the AUC, recall and precision are means over the classes."""
        (actual, predicted, correct), calibration, histograms = self._parts(tally)
        chosen = np.flatnonzero(actual)
        if len(self._classes) == 2:
            positive = positive or self._positive(actual)
            chosen = np.array([self._classes.index(positive)])
        has_rows = actual[chosen].any()
        shares = {
            "accuracy": (correct.sum() / tally[ROWS], tally[ROWS]),
            "auc": _auc(histograms),
            "recall": _mean_share(correct[chosen], actual[chosen]) if has_rows else None,
            "precision": _mean_share(correct[chosen], predicted[chosen]) if chosen.size else None,
        }
        metrics = {"loss": tally[LOSS] / tally[SCORED]} if tally[SCORED] else {}
        metrics |= {name: pair[0] for name, pair in shares.items() if pair}
        intervals = {name: wilson(*pair) for name, pair in shares.items() if pair}
        metrics["calibration"], intervals["calibration"] = _calibration(*calibration)
        return Figures({name: float(x) for name, x in metrics.items()}, intervals, positive)

    def _positive(self, actual: Array) -> str:
        says_yes = [name for name in self._classes if name.lower() in YES]
        return says_yes[0] if says_yes else self._classes[int(actual[1] <= actual[0])]


def _in_runs(values: Array, length: int, rivals: Array) -> Array:
    """Each run of `length` or more neighbours takes one value: that which beats as many `rivals` as
    its members do on average. Their mean would flatter the model, and a draw would be noisy."""
    if length == 1 or not (count := len(values)):
        return values
    runs = np.argsort(np.argsort(values)) * (count // length) // count
    knots, rivals = np.unique(np.concatenate([values, rivals])), np.sort(rivals)
    beaten = rivals.searchsorted(knots, "left") + rivals.searchsorted(knots, "right")
    rising = beaten + np.linspace(0, 0.5, len(knots))  # So that it can be inverted.
    means = np.bincount(runs, np.interp(values, knots, rising)) / np.bincount(runs)
    return np.asarray(np.interp(means, rising, knots)[runs])


def _places(odds: Array) -> Array:
    """Fine near even odds, where an untrained model has all its scores, and without an end."""
    return np.asarray(0.5 + odds / (2 + 2 * np.abs(odds)))


def _bin(shares: Array, count: int) -> Array:
    return np.asarray((np.nan_to_num(shares) * count).astype(np.intp).clip(0, count - 1))


def _mean_share(hits: Array, trials: Array) -> tuple[float, float]:
    """The mean of the shares, and the trials of one share that is as certain. 0 of 0 is 0."""
    shares = hits / np.where(trials > 0, trials, 1)
    tried = trials[trials > 0]
    return float(shares.mean()), float(tried.size**2 / (1 / tried).sum()) if tried.size else 0.0


def _auc(histograms: Array) -> tuple[float, float] | None:
    """The AUC, and the number of trials that has its variance by DeLong's formula."""
    histograms = histograms[(histograms.sum(2) > 0).all(1)]
    if not len(histograms):
        return None
    counts = histograms.sum(2)
    others, own = (histograms / counts[..., None]).transpose(1, 0, 2)
    beaten, beating = others.cumsum(1) - others / 2, 1 - own.cumsum(1) + own / 2
    aucs = (own * beaten).sum(1, keepdims=True)
    variances = (own * (beaten - aucs) ** 2).sum(1) / counts[:, 1]
    variances += (others * (beating - aucs) ** 2).sum(1) / counts[:, 0]
    auc, variance = float(aucs.mean().clip(0, 1)), variances.sum() / len(aucs) ** 2
    fewest = counts.min(1).sum()
    # A few rows that happen to separate well have no variance, which is no certainty.
    trials = auc * (1 - auc) / variance if variance > 1e-15 else fewest
    return auc, float(min(trials, 3 * fewest))


def _calibration(rows: Array, claimed: Array, true: Array) -> tuple[float, tuple[float, float]]:
    """The mean gap between probability and frequency, with each bin at either end of its error."""
    gaps, total = np.abs(claimed - true), rows.sum()
    rate = (true + 1) / (rows + 2)
    errors = ALL_BINS_Z * np.sqrt(rows * rate * (1 - rate))
    low, high = (gaps - errors).clip(0).sum() / total, min(1.0, (gaps + errors).sum() / total)
    return float(gaps.sum() / total), (float(low), float(high))
