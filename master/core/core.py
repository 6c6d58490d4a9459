"""The round core: reports in; a verdict and new weights out. No socket, clock or file."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from byzmd.common import Array, DivergedError, InputError, Mask, State, is_valid
from byzmd.common.brief import PLAIN_STEPS
from byzmd.common.defenses import doubted_sizes, tolerance
from byzmd.common.defenses.base import Defense, Gradients, Round, Verdict
from byzmd.common.geometries.base import Geometry
from byzmd.common.job import Job
from byzmd.common.queries.gradient import Beside, Gradient
from byzmd.common.queries.measurement import Measurement
from byzmd.common.tables.schema.constraints import parse_constraints
from byzmd.common.wire.packing import Reference
from byzmd.master.constraints.multipliers import Multipliers
from byzmd.master.constraints.values import REASONS, Values
from byzmd.master.core.reports import Reports
from byzmd.master.core.roster import Seating
from byzmd.master.core.steps import Average, StepRule, make_outer
from byzmd.master.core.stopping import Stopping


class Stateful(Protocol):
    state: State


class Core:
    """All that a run remembers, and a round: `filter`, `step_multipliers` if any, and `step`."""

    def __init__(
        self,
        job: Job,
        weights: Array,
        geometry: Geometry,
        defense: Defense,
        fixed_step: float | None,
        constraints: list[str],
    ) -> None:
        if job.patience and constraints:
            raise InputError("the lowest loss may break the constraints: leave out --patience")
        self.job, self.geometry, self.defense = job, geometry, defense
        self.dim, self.columns = geometry.dim, geometry.columns
        """Under --slices, `weights` are only some of the model's `dim` columns."""
        decay = job.weight_decay - job.local.weight_decay
        self.rule = StepRule(job.model_copy(update={"weight_decay": decay}), geometry, fixed_step)
        self.average = Average(job, weights.size)
        # The last iterate alone has too few values to be judged by, so a tenth of the run does.
        self.dual = Multipliers(constraints, int(min(self.average.first, job.rounds * 9 // 10 + 1)))
        floors = [limit.floor for limit in parse_constraints(job.problem_settings())]
        self.values = Values(job.roster_size, np.array(floors or [-np.inf] * len(constraints)))
        self.point = _Point(geometry.start(weights))
        self.stopping = Stopping(job, self.weights) if job.patience else None
        self.outer = make_outer(job.outer_optimizer, self.columns)
        self.reference = Reference(job.codec, self.weights) if job.codec else None
        self._has_local_steps = job.local_steps > 1 or job.local != PLAIN_STEPS
        self._weighed: tuple[Seating, Array | None, Array] | None = None
        self.state: State = {"done": np.zeros(1, np.int64), "start": self.weights.copy()}
        self.state |= {mask: np.zeros(job.roster_size, bool) for mask in ("excluded", "failed")}

    @property
    def done(self) -> int:
        """How many rounds are complete."""
        return int(self.state["done"][0])

    @property
    def weights(self) -> Array:
        return self.point.state["weights"]

    @property
    def excluded(self) -> Mask:
        return self.state["excluded"]

    @property
    def finished(self) -> bool:
        if self.is_exact:
            return bool(self.state["fitted"][0])
        return self.done >= self.job.rounds or bool(self.stopping and self.stopping.over)

    @property
    def is_exact(self) -> bool:
        return "fitted" in self.state

    def trusted(self, seating: Seating) -> Mask:
        return seating.taken & ~self.excluded[: seating.taken.size]

    def tolerance(self, taken: int) -> int:
        """How many attackers the defense withstands when so many seats are taken."""
        return tolerance(self.defense, taken, self.job.tolerate)

    def query(self) -> Gradient:
        """What the next round broadcasts."""
        number, multipliers = self.done + 1, tuple(self.dual.multipliers.tolist())
        difference = self.reference.difference if self.reference else None
        weights = (self.reference or self).weights
        step = self.rule.size(number) if self._has_local_steps else 0.0
        return Gradient(number, weights, step, multipliers, difference=difference)

    def measurement(self, weights: Array) -> Measurement:
        if self.reference and weights.size == self.weights.size:
            return Measurement(self.done, weights, difference=self.reference.toward(weights))
        return Measurement(self.done, weights)

    def site_weights(self, seating: Seating) -> Array | None:
        return self._weigh(seating)[1]

    def _weigh(self, seating: Seating) -> tuple[Seating, Array | None, Array]:
        """With each seat's weight, and the share of its rows that a round draws."""
        if self._weighed is None or self._weighed[0] is not seating:
            job = self.job
            overlap = seating.overlap(job.batch_size * (1 if job.local_epochs else job.local_steps))
            weights = seating.weights(job.weighting, self.doubted(seating))
            self._weighed = seating, weights, np.maximum(overlap, job.local_epochs or 0)
        return self._weighed

    def doubted(self, seating: Seating) -> int:
        """How many sites may lie about their rows."""
        return doubted_sizes(self.job.defense, self.tolerance(seating.count))

    def filter(self, reports: Reports, seating: Seating, rows: Gradients | None = None) -> Verdict:
        """Seal the round and let the defense judge it. At least one report must be present."""
        reports.seal()
        m, f = reports.used, self.tolerance(seating.count)
        present, facts = reports.present[:m], reports.facts
        excluded = self.excluded[:m]
        excluded &= ~seating.joined
        lies, (_, site_weights, overlap) = {}, self._weigh(seating)
        if self.dual.names:
            trusted, values = seating.taken & ~excluded, self._constraint_values(reports)
            lies = self.values.evidence(self.done + 1, values, trusted, seating.joined, overlap, f)
        noises = (facts.get(seat, Beside()).noise for seat in range(m))
        round = Round(
            number=self.done + 1,
            gradients=reports.rows[:m],
            present=present,
            invalid=reports.invalid[:m],
            joined=seating.joined,
            tolerance=f,
            weights=self.weights,
            start=self.state["start"],
            overlap=overlap,
            evidence=lies,
            vouched=np.isin(seating.names, self.job.trust) if self.job.trust else None,
            site_weights=site_weights,
            added_noise=np.fromiter(noises, float) if self.job.privacy else None,
            trusted=rows,
        )
        verdict = self.defense.aggregate(round)
        excluded[:] = False if verdict.excluded is None else verdict.excluded
        self.state["failed"][:m] |= ~present
        if not lies:
            return verdict
        evidence, reasons = {**lies, **verdict.evidence}, {**REASONS, **verdict.reasons}
        return replace(verdict, evidence=evidence, reasons=reasons)

    def settle(self) -> None:
        """Let the defense do now, while the workers compute, what it has put off."""
        getattr(self.defense, "settle", lambda: None)()

    def step_multipliers(self, reports: Reports, seating: Seating, verdict: Verdict) -> None:
        """Follow the constraint values of those whom the `verdict` trusts."""
        trusted, suspects = self.trusted(seating), verdict.suspects
        if suspects is None:
            suspects = max(0, self.tolerance(seating.count) - seating.count + int(trusted.sum()))
        estimates = self.values.mean(self._constraint_values(reports), trusted, suspects)
        length = self.columns.length(verdict.gradient, self.geometry.norm) / self.job.local_steps
        self.dual.step(self.done + 1, estimates, length)

    def _constraint_values(self, reports: Reports) -> Array:
        values = np.full((reports.used, len(self.dual.names)), np.nan)
        for seat, beside in reports.facts.items():
            values[seat] = beside.values
        return values

    def step(self, gradient: Array) -> float:
        """Take the mirror step along the filtered gradient, and return its size."""
        number = self.done + 1
        self.rule.observe(gradient)
        if self.outer:
            gradient = self.outer.direction(gradient)
        size = self.rule.size(number)
        with np.errstate(all="ignore"):
            self.geometry.step(self.point.state, gradient, size, self.rule.decay)
        if self.columns.greatest(not is_valid(self.weights)):
            raise DivergedError(
                f"training diverged in round {number}: the weights overflowed. "
                "Lower --step, or choose a stronger --defense"
            )
        if self.reference:
            self.reference.follow(self.weights)
        (self.stopping or self.average).add(number, self.weights)
        self.state["done"] += 1
        return size

    def begin_exact_fit(self) -> None:
        self.state["fitted"] = np.zeros(1, bool)

    def move_to(self, weights: Array, excluded: Mask, is_last: bool) -> None:
        """In place of `filter` and `step`: a round of an exact fit, which takes its own steps."""
        self.weights[:], self.excluded[: excluded.size] = weights, excluded
        self.state["done"] += 1
        self.state["fitted"][0] = is_last

    def model(self) -> Array:
        return model_of(self.snapshot())

    def snapshot(self) -> State:
        """The whole state, uncopied, under keys of the form `part/name`."""
        return {
            f"{label}/{name}": np.asarray(array)
            for label, part in self._parts().items()
            for name, array in part.state.items()
        }

    def restore(self, snapshot: State) -> None:
        for label, part in self._parts().items():
            keys = (key for key in snapshot if key.startswith(f"{label}/"))
            part.state = {key.partition("/")[2]: snapshot[key] for key in keys}

    def _parts(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful | None] = {"core": self, "point": self.point, "step": self.rule}
        parts |= {"defense": self.defense, "average": self.average, "stopping": self.stopping}
        parts |= {"outer": self.outer, "reference": self.reference}
        if self.dual.names:
            parts |= {"dual": self.dual, "values": self.values}
        return {label: part for label, part in parts.items() if part is not None}


def model_of(snapshot: State) -> Array:
    """The model that a run returns from this state: the best, the mean or the last iterate."""
    last, count = snapshot["point/weights"], snapshot["average/count"][0]
    if "stopping/best" in snapshot:
        is_judged = not np.isnan(snapshot["stopping/losses"]).all()
        return (snapshot["stopping/best"] if is_judged else last).copy()
    return np.asarray((snapshot["average/sum"] / count if count else last).astype(last.dtype))


@dataclass
class _Point:
    """The iterate, as its geometry keeps it."""

    state: State
