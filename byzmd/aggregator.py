"""The defenses on plain NumPy arrays, for a training loop that is not byzmd's."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count, filterfalse
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from byzmd.common import LARGEST, Array, Constants, InputError, RunError, defenses
from byzmd.common.arrays import Norm, Shapes
from byzmd.common.defenses.base import Defense, Round, Setting, Verdict, accusation
from byzmd.common.weighting import EQUAL, site_weights, spell_weighting

MAX_SEATS = 20_000

Vectors = Mapping[Any, ArrayLike | None] | Iterable[ArrayLike | None]


@dataclass(frozen=True)
class Aggregate:
    """One round's outcome. Workers go by their names, or by their row numbers in an array."""

    gradient: Array
    excluded: dict[Any, str]
    """The workers that the defense filters out, each with the reason."""
    invalid: dict[Any, str]
    """The workers whose vector could not be used this round, each with the reason."""
    clipped: list[Any]
    evidence: dict[Any, dict[str, float]]
    """For each worker, each test's ratio to its threshold: above 1 accuses."""
    warning: str | None
    unusual: dict[Any, str]
    """The workers that differ from the others without being accused, each with the reason."""


class Aggregator:
    """Turns each round's gradients into one, and remembers the evidence between rounds.

    `defense`, `tolerate` and `weighting` are as in a job. `norm` is "max" for entropic steps.
    `constants` are for the `paper` defense, and `seed` for one that draws random numbers.
    `local_steps` is about how many gradients each vector sums: the more, the shorter the memory.
    """

    def __init__(
        self,
        defense: str = "auto",
        *,
        tolerate: int | None = None,
        norm: Norm = "l2",
        seed: int = 0,
        constants: Constants | None = None,
        weighting: str | Mapping[Any, float] = EQUAL,
        local_steps: int = 1,
    ) -> None:
        if norm not in ("l2", "max"):
            raise InputError(f"norm should be 'l2' or 'max', not {norm!r}")
        if tolerate is not None and not (isinstance(tolerate, int | np.integer) and tolerate >= 0):
            raise InputError(f"tolerate should be a number of workers, not {tolerate!r}")
        if not (isinstance(local_steps, int | np.integer) and local_steps >= 1):
            raise InputError(f"local_steps should be a whole number above 0, not {local_steps!r}")
        defenses.refuse_oracle(defenses.check_defense(defense))
        self._weighting = spell_weighting(weighting)
        traits = defenses.traits(defense)
        if self._weighting != EQUAL and not traits.weighs_sites:
            raise InputError(f"the {defense} defense counts every worker alike: no weighting")
        self._fixed_seats = constants.workers if traits.fixed_roster and constants else 0
        self._spec, self._tolerate, steps = defense, tolerate, int(local_steps)
        self._setting = Setting(0, norm, seed, constants, local_steps=steps, uneven_steps=steps > 1)
        self._defense: Defense | None = None
        self._last: Round | None = None
        self._seats: dict[Hashable, int] = {}
        self._rows: dict[Hashable, float] = {}
        self._excluded: dict[Hashable, str] = {}

    def aggregate(
        self,
        gradients: Vectors,
        weights: ArrayLike | None = None,
        overlap: float | Mapping[Any, float] = 0.0,
        rows: Mapping[Any, int] | None = None,
        shapes: Shapes = (),
    ) -> Aggregate:
        """Judge one round: an m × d array, or a mapping from names to vectors.

        A known name that is left out, or maps to None, is absent; a new name joins. `weights`
        are where the gradients were taken: give them every round or never. `overlap` is the batch
        size over a worker's rows, for all or by name. `rows` is how many rows each worker claims,
        for the weighting "rows"; a claim holds until the next. `shapes` are those of the arrays in
        a vector. A round that is refused changes nothing.
        """
        vectors, last = _vectors(gradients), self._last
        point = _point(weights, vectors, last.start if last else None)
        taken, most = set(self._seats.values()), self._fixed_seats or MAX_SEATS
        new = [name for name in vectors if name not in self._seats]
        seats = self._seats | dict(zip(new, filterfalse(taken.__contains__, count()), strict=False))
        if len(seats) > most:
            raise InputError(f"{len(seats):,} workers, but there are seats for {most:,}")
        size = max(len(seats), self._fixed_seats, len(last.present) if last else 0)
        invalid = {n: why for n in vectors if (why := _fault(vectors[n], point.size))}
        if len(invalid) == len(vectors):
            name, fault = next(iter(invalid.items()))
            raise RunError(f"no worker sent a usable vector; for one, {name!r}: {fault}")
        matrix, present = np.zeros((size, point.size), point.dtype), np.zeros(size, bool)
        for name in vectors.keys() - invalid:
            matrix[seats[name]], present[seats[name]] = vectors[name], True
        names = {at: name for name, at in seats.items()}
        order = [names.get(at) for at in range(size)]
        overlaps = [overlap.get(n, 0) if isinstance(overlap, Mapping) else overlap for n in order]
        if not all(share >= 0 for share in overlaps):
            raise InputError("overlap should be the batch size over a worker's rows, from 0 to 1")
        defense = self._make(point.size, shapes)
        defenses.check_tolerance(defense, len(seats), self._tolerate)
        tolerated = defenses.tolerance(defense, len(seats), self._tolerate)
        # A claim is a worker's own word, so one that is no count must not end the round.
        for name, claim in (rows or {}).items():
            self._rows[name] = min(claim, 2**60) if isinstance(claim, Real) and claim > 1 else 1
        claims = np.array([self._rows.get(name, 0) for name in order], float)
        doubted = defenses.doubted_sizes(self._spec, tolerated)
        sizes = site_weights(self._weighting, order, claims, doubted)
        round = Round(
            number=last.number + 1 if last else 1,
            gradients=matrix,
            present=present,
            invalid=np.isin(range(size), [seats[name] for name in invalid]),
            joined=np.isin(range(size), [seats[name] for name in new]),
            tolerance=tolerated,
            weights=point,
            start=last.start if last else point,
            overlap=np.minimum(overlaps, 1.0),
            site_weights=sizes if np.ptp(sizes[list(names)]) else None,
        )
        verdict = defense.aggregate(round)
        self._defense, self._seats, self._last = defense, seats, replace(round, gradients=point)
        return self._outcome(verdict, invalid, round.number)

    def forget(self, name: Hashable) -> None:
        """Free the seat, and its memory, of a worker that has left for good."""
        for memory in self._seats, self._rows, self._excluded:
            memory.pop(name, None)

    def least_workers(self, dim: int) -> int:
        """The fewest workers among whom the defense withstands `tolerate`, for `dim` weights."""
        defense, wanted = self._make(dim), self._tolerate or 0
        defenses.check_tolerance(defense, MAX_SEATS, wanted)
        return next(m for m in count(1) if defenses.tolerance(defense, m, wanted) == wanted)

    def _make(self, dim: int, shapes: Shapes = ()) -> Defense:
        setting = replace(self._setting, dim=dim, shapes=shapes)
        return self._defense or defenses.make_defense(self._spec, setting)

    def _outcome(self, verdict: Verdict, invalid: dict[Hashable, str], number: int) -> Aggregate:
        seats, tests = self._seats.items(), verdict.evidence.items()
        evidence = {name: {test: float(x[at]) for test, x in tests} for name, at in seats}
        # A worker's evidence may fade while it is still out: keep the reason it was put out for.
        self._excluded = {
            name: self._excluded.get(name)
            or accusation(evidence[name], verdict.reasons, f" in round {number}")["reason"]
            for name, at in seats
            if verdict.excluded is not None and verdict.excluded[at]
        }
        unusual = {name: verdict.unusual[at] for name, at in seats if at in verdict.unusual}
        clipped = [n for n, at in seats if verdict.clipped is not None and verdict.clipped[at]]
        findings = dict(self._excluded), invalid, clipped, evidence
        return Aggregate(verdict.gradient.copy(), *findings, verdict.warning, unusual)


def _point(weights: ArrayLike | None, vectors: dict[Hashable, Array], start: Array | None) -> Array:
    """The weights as the defense sees them. The first round's fix the length and dtype."""
    if weights is None:
        return _zeros_like_most(vectors) if start is None else start
    point = np.asarray(weights)
    like = point if start is None else start
    if fault := _fault(point, like.size or 1):
        raise InputError(f"weights: {fault}")
    return point.astype(_float(like))


def _vectors(gradients: Vectors) -> dict[Hashable, Array]:
    if isinstance(gradients, np.ndarray) and gradients.ndim != 2:
        raise InputError(f"gradients should be m × d, a row a worker, not {gradients.shape}")
    reports = gradients.items() if isinstance(gradients, Mapping) else enumerate(gradients)
    vectors: dict[Hashable, Array] = {}
    for name, report in reports:
        if report is not None:
            try:
                vectors[name] = np.asarray(report)
            except ValueError:  # Ragged lists: one worker's fault, which must not end the round.
                vectors[name] = np.array(None)
    if not vectors:
        raise RunError("no worker sent a vector")
    return vectors


def _float(vector: Array) -> type[np.floating[Any]]:
    return np.float32 if vector.dtype in (np.float16, np.float32) else np.float64


def _zeros_like_most(vectors: Mapping[Hashable, Array]) -> Array:
    """No single worker, least of all the first, may decide the model's length or precision."""
    size, votes = Counter(vector.size for vector in vectors.values()).most_common(1)[0]
    if size == 0 or 2 * votes <= len(vectors):
        raise InputError("most of the vectors should have one length above 0; or pass weights")
    return np.zeros(size, Counter(map(_float, vectors.values())).most_common(1)[0][0])


def _fault(vector: Array, size: int) -> str | None:
    if vector.dtype.kind not in "iuf":
        return "it is not an array of real numbers"
    if vector.shape != (size,):
        return f"its shape is {vector.shape}, not ({size},)"
    if not float(np.abs(vector).max()) <= LARGEST:
        return "it holds NaN, infinity or a value beyond float32's range"
    return None
