"""The defenses on plain NumPy arrays, for a training loop that is not byzmd's."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from byzmd.common.arrays import Array, Mask, Norm, Shapes
from byzmd.common.defenses import (
    check_defense,
    check_tolerance,
    doubted_sizes,
    make_defense,
    tolerance,
    traits,
)
from byzmd.common.defenses.base import Defense, Round, Setting, Verdict
from byzmd.common.errors import InputError, RunError
from byzmd.common.job.weighting import EQUAL, spell_weighting
from byzmd.common.queries.gradient import Gradient
from byzmd.common.theory import Constants
from byzmd.common.verdicts import accusation
from byzmd.common.wire.chunks import PeerError
from byzmd.master.core.reports import Reports
from byzmd.master.core.roster import Claim, Roster

MAX_SEATS = 20_000
MOST_ROWS = 1e18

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
        check_defense(defense)
        self._weighting = spell_weighting(weighting)
        if self._weighting != EQUAL and not traits(defense).weighs_sites:
            raise InputError(f"the {defense} defense counts every worker alike: no weighting")
        self._fixed_seats = constants.workers if traits(defense).fixed_roster and constants else 0
        self._roster: Roster[Hashable] = Roster(self._fixed_seats or MAX_SEATS)
        self._spec, self._tolerate, steps = defense, tolerate, int(local_steps)
        self._setting = Setting(0, norm, seed, constants, local_steps=steps, uneven_steps=steps > 1)
        self._defense: Defense | None = None
        self._start: Array | None = None
        self._rounds = 0
        self._excluded: dict[Hashable, str] = {}

    def aggregate(
        self,
        gradients: Vectors,
        weights: ArrayLike | None = None,
        overlap: float | Mapping[Any, float] = 0.0,
        rows: Mapping[Any, int] | None = None,
        intercepts: Iterable[int] = (),
        shapes: Shapes = (),
    ) -> Aggregate:
        """Judge one round: an m × d array, or a mapping from names to vectors.

        A known name that is left out, or maps to None, is absent; a new name joins. `weights`
        are where the gradients were taken: give them every round or never. `overlap` is the batch
        size over a worker's rows, for all or by name. `rows` is how many rows each worker claims,
        for the weighting "rows"; a claim holds until the next. `intercepts` are the places of the
        last layer's biases, and `shapes` those of the arrays in a vector, by which a backdoor's
        patch is found. A round that is refused changes nothing.
        """
        vectors = _vectors(gradients)
        point, roster = self._point(weights, vectors), self._seat(vectors, rows or {})
        seating = roster.seating()
        seats = {name: seat for seat, name in enumerate(seating.names) if seating.taken[seat]}
        reports = Reports(max(len(seating.names), self._fixed_seats), point.size, point.dtype)
        reports.open(len(reports.rows))
        faults = {name: _admit(reports, seats[name], vector) for name, vector in vectors.items()}
        invalid = {name: fault for name, fault in faults.items() if fault}
        if len(invalid) == len(vectors):
            name, fault = next(iter(invalid.items()))
            raise RunError(f"no worker sent a usable vector; for one, {name!r}: {fault}")
        reports.seal()
        overlaps, joined = np.zeros(reports.used), np.zeros(reports.used, bool)
        for name, seat in seats.items():
            overlaps[seat] = overlap.get(name, 0.0) if isinstance(overlap, Mapping) else overlap
            joined[seat] = seating.joined[seat]
        if not (overlaps >= 0).all():
            raise InputError("overlap should be the batch size over a worker's rows, from 0 to 1")
        defense = self._defense or self._make(point.size, tuple(intercepts), shapes)
        check_tolerance(defense, len(seats), self._tolerate)
        start = point if self._start is None else self._start
        tolerated = tolerance(defense, len(seats), self._tolerate)
        round = Round(
            number=self._rounds + 1,
            gradients=reports.rows,
            present=reports.present,
            invalid=reports.invalid,
            joined=joined,
            tolerance=tolerated,
            weights=point,
            start=start,
            overlap=overlaps.clip(0, 1),
            site_weights=seating.weights(self._weighting, doubted_sizes(self._spec, tolerated)),
        )
        verdict = defense.aggregate(round)
        self._defense, self._start, self._rounds = defense, start, round.number
        self._roster = roster
        roster.introduce()
        return self._outcome(verdict, seats, invalid)

    def forget(self, name: Hashable) -> None:
        """Free the seat, and its memory, of a worker that has left for good."""
        if self._roster.holds_seat(name):
            self._roster.forget(name)
        self._excluded.pop(name, None)

    def least_workers(self, dim: int) -> int:
        """The fewest workers among whom the defense withstands `tolerate`, for `dim` weights."""
        defense, wanted = self._defense or self._make(dim), self._tolerate or 0
        check_tolerance(defense, MAX_SEATS, wanted)
        return next(m for m in range(1, MAX_SEATS + 1) if tolerance(defense, m, wanted) == wanted)

    def _make(self, dim: int, intercepts: tuple[int, ...] = (), shapes: Shapes = ()) -> Defense:
        if not all(isinstance(at, int | np.integer) and 0 <= at < dim for at in intercepts):
            raise InputError(f"intercepts should be places among the {dim:,} weights, from 0")
        setting = replace(self._setting, dim=dim, intercepts=intercepts, shapes=shapes)
        return make_defense(self._spec, setting)

    def _point(self, weights: ArrayLike | None, vectors: Mapping[Hashable, Array]) -> Array:
        """The weights as the defense sees them. The first round's fix the length and dtype."""
        if weights is None:
            return _zeros_like_most(vectors) if self._start is None else self._start
        point = np.asarray(weights)
        size = point.size if self._start is None else self._start.size
        if fault := _fault(point, size or 1):
            raise InputError(f"weights: {fault}")
        if not np.isfinite(point).all():
            raise InputError("weights: it holds NaN or infinity")
        return point.astype(_float(point) if self._start is None else self._start.dtype)

    def _seat(self, names: Iterable[Hashable], rows: Mapping[Any, int]) -> Roster[Hashable]:
        """A copy of the roster, with this round's newcomers and claims."""
        roster = self._roster.copy()
        count = roster.taken + sum(not roster.holds_seat(name) for name in names)
        if count > roster.capacity:
            raise InputError(f"{count:,} workers, but there are seats for {roster.capacity:,}")
        for name in names:
            if name in rows or not roster.holds_seat(name):
                roster.seat(name, Claim(_row_count(rows[name]) if name in rows else 0), late=True)
        return roster

    def _outcome(
        self, verdict: Verdict, seats: Mapping[Hashable, int], invalid: dict[Hashable, str]
    ) -> Aggregate:
        def names(mask: Mask | None) -> list[Hashable]:
            return [] if mask is None else [name for name, seat in seats.items() if mask[seat]]

        evidence = {
            name: {test: float(ratios[seat]) for test, ratios in verdict.evidence.items()}
            for name, seat in seats.items()
        }
        # A worker's evidence may fade while it is still out: keep the reason it was put out for.
        self._excluded = {
            name: self._excluded.get(name)
            or accusation(evidence[name], verdict.reasons, f" in round {self._rounds}")["reason"]
            for name in names(verdict.excluded)
        }
        return Aggregate(
            gradient=verdict.gradient.copy(),
            excluded=dict(self._excluded),
            invalid=invalid,
            clipped=names(verdict.clipped),
            evidence=evidence,
            warning=verdict.warning,
            unusual={n: verdict.unusual[at] for n, at in seats.items() if at in verdict.unusual},
        )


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
    return None


def _admit(reports: Reports, seat: int, vector: Array) -> str | None:
    """Count a usable vector, or say what is wrong with it."""
    if fault := _fault(vector, reports.rows.shape[1]):
        reports.reject(seat)
        return fault
    with np.errstate(over="ignore"), suppress(PeerError):
        reports.rows[seat] = vector
        reports.admit(seat, Gradient())
        return None
    return "it holds NaN, infinity or a value beyond float32's range"


def _row_count(claim: object) -> int:
    """A claim is a worker's own word, so one that is no count must not end the round."""
    return int(min(float(claim), MOST_ROWS)) if isinstance(claim, Real) and float(claim) >= 1 else 1
