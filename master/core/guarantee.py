"""The theorem in one run: its constants, the step that it suggests and the bound that it gives."""

from collections.abc import Collection

from byzmd.common import Array, Constants, InputError
from byzmd.common.geometries.base import Geometry
from byzmd.common.job import Job, flag
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.theory import risk_bound, theory_step

SYMBOLS = {"deviation_bound": "C", "diameter": "W", "divergence_bound": "R²", "smoothness": "L"}


class Guarantee:
    """Flags come first; the problem and the geometry supply what the flags leave out."""

    def __init__(
        self, job: Job, problem: CompleteProblem, geometry: Geometry, weights: Array
    ) -> None:
        self.job, self.problem, self.geometry = job, problem, geometry
        self.known = self._find(weights) if job.plans_rounds else {}
        self.constants: Constants | None = None
        if job.traits.needs_constants:
            c, w, r2 = self._need(f"the {job.defense_name} defense", *list(SYMBOLS)[:3])
            self.constants = Constants(c, w, r2, job.failure_probability, job.workers, job.rounds)
        self.step = job.step if isinstance(job.step, float) else None
        """The fixed step; None under `--step auto`."""
        if job.step == "theory":
            c, smoothness = self._need("--step theory", "deviation_bound", "smoothness")
            alpha = job.table_tolerance / job.workers
            self.step = theory_step(c, smoothness, alpha, job.workers, job.rounds)

    def _find(self, weights: Array) -> dict[str, float]:
        job, geometry = self.job, self.geometry
        sampling = geometry, job.workers * job.rounds, job.failure_probability
        c, smoothness = self.problem.optional("theory_constants", *sampling) or (None, None)
        reach = geometry.divergence_bound(geometry.start(weights))
        derived = dict(zip(SYMBOLS, (c, geometry.diameter, reach, smoothness), strict=True))
        known = {key: value for key, value in derived.items() if value is not None}
        return known | {key: getattr(job, key) for key in SYMBOLS if getattr(job, key) is not None}

    def _need(self, user: str, *keys: str) -> list[float]:
        if missing := [f"{flag(key)} ({SYMBOLS[key]})" for key in keys if key not in self.known]:
            raise InputError(
                f"{user} needs {', '.join(missing)}, which cannot be derived for "
                f"{self.job.problem} in the {self.job.geometry} geometry"
            )
        return [self.known[key] for key in keys]

    def bound(
        self, failed: Collection[str] = (), faulty: Collection[str] = (), constrained: bool = False
    ) -> tuple[float | None, str | None]:
        """The bound on the excess risk, and a note on why it is missing or says nothing.

        `failed` missed a round or sent an invalid report; `faulty` are known to have lied.
        """
        job, step = self.job, self.step
        if self.constants is None:
            return None, None
        if "smoothness" not in self.known:
            return None, "no bound: it needs --smoothness (L)"
        longest = 1 / (2 * self.known["smoothness"])
        if step is None or step > longest or job.warmup or job.schedule != "constant":
            return None, f"no bound: it needs a constant step of at most 1/(2L) = {longest:.3g}"
        # αm: the tolerated attackers and the workers that failed, as long as α stays below ½.
        allowed = min(job.table_tolerance + len(failed), (job.workers - 1) // 2)
        needs = {
            "--average all": job.average == "all",
            "a fixed mirror map": self.geometry.fixed_map,
            "no weight decay, local steps or constraints": not (
                job.weight_decay or job.local_steps > 1 or constrained
            ),
            f"at most {allowed} faulty workers": len({*failed, *faulty}) <= allowed,
        }
        if unmet := [need for need, met in needs.items() if not met]:
            return None, f"no bound: it needs {' and '.join(unmet)}"
        entropic = self.geometry.simplex and self.geometry.norm == "max"
        bound = risk_bound(self.constants, step, allowed / job.workers, entropic)
        worst = self.problem.optional("worst_risk", self.geometry)
        if worst is None or bound < worst:
            return bound, None
        return bound, f"the bound is vacuous: no feasible point has excess risk above {worst:.3g}"
