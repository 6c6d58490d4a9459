"""The protocol that every defense follows, a user's own included."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from byzmd.common import WHOLE, Array, Columns, Constants, InputError, Mask, Record, State
from byzmd.common.arrays import Norm, Shapes

Gradients = Callable[[Array], Array]


@dataclass(frozen=True)
class Setting:
    """What stays the same for a whole run."""

    dim: int
    norm: Norm = "l2"
    """The geometry's dual norm, in which gradients are measured."""
    seed: int = 0
    """For a defense that draws random numbers; no worker knows it."""
    constants: Constants | None = None
    """The theorem's constants, when all of them are known."""
    rounds: int | None = None
    """How long the run is, if that is known. A resumed run may be made longer."""
    local_steps: int = 1
    """How many gradients are summed in a report."""
    warm_start: bool = False
    """The first weights are those of a trained model."""
    constrained: bool = False
    """The gradients include the constraints', under multipliers that change."""
    uneven_steps: bool = False
    """A site may take more local steps than others, in proportion to its weight at most."""
    shapes: Shapes = ()
    """Of the arrays that the weights are made of, where those are known."""
    columns: Columns = WHOLE
    first: int = 0
    """For a defense that is `sliceable`, whose arrays may hold only some columns, from this on."""

    def intercepts(self, width: int) -> list[int]:
        """Which of its `width` columns are a lone matrix's last, or else the last layer's bias."""
        match self.shapes:
            case [(_, inputs)]:
                places = range(inputs - 1, self.dim, inputs)
            case [_, *_, (outputs,)]:
                places = range(self.dim - outputs, self.dim)
            case _:
                places = range(0)
        return [at - self.first for at in places if 0 <= at - self.first < width]


@dataclass(frozen=True)
class Round:
    """One round's reports, a row for each seat. Seats may be added between rounds."""

    number: int
    """From 1."""
    gradients: Array
    """m × d, float32 or float64, within float32's range. Rows that are not `present` are zero.
    The defense may overwrite it, and must not keep it: the next round reuses the memory."""
    present: Mask
    """The seats whose valid report came in time; at least one."""
    invalid: Mask
    """The seats that sent something unusable. They are not `present`."""
    joined: Mask
    """The seats that a new worker took this round: their evidence starts afresh."""
    tolerance: int
    """The most attackers to withstand, out of all the seats that are taken."""
    weights: Array
    """The weights at which the gradients were taken; `start` itself if they are not known."""
    start: Array
    """The weights of round 1."""
    overlap: Array
    """Batch size over the rows that each worker claims to hold; 0 for a stream."""
    evidence: Mapping[str, Array] = field(default_factory=dict)
    """Ratios from outside the gradients (constraint values), for the verdict to cover too."""
    vouched: Mask | None = None
    """The seats that the operator vouches for."""
    site_weights: Array | None = None
    """How much each seat's gradient should count, above 0 and on any scale; None for equally."""
    added_noise: Array | None = None
    """The expected squared 2-norm of the noise that each worker adds for privacy, by its own
    word; None without privacy."""
    trusted: Gradients | None = None
    """The gradient of the rows of --trusted-data, at any weights."""


@dataclass(frozen=True)
class Verdict:
    """What a defense makes of a round. Only `gradient` is required."""

    gradient: Array
    """The estimate that the master steps along; valid until the next round."""
    excluded: Mask | None = None
    clipped: Mask | None = None
    evidence: Mapping[str, Array] = field(default_factory=dict)
    """For each test, each seat's ratio to its threshold: above 1 accuses."""
    reasons: Mapping[str, str] = field(default_factory=dict)
    """For each test, what failing it means, as a clause: "its gradients keep ..."."""
    suspects: int | None = None
    """How many attackers to allow for among the rest when averaging their constraint values;
    by default the tolerance less the excluded. A rule that defends nothing says 0."""
    warning: str | None = None
    """Something the operator should hear, such as signs of too many attackers."""
    unusual: Mapping[int, str] = field(default_factory=dict)
    """The seats that differ from the others without being accused, each with the reason."""


@dataclass(frozen=True)
class Traits:
    """What the rest of a run must know of a defense. A built-in one has them as `traits`."""

    fixed_roster: bool = False
    """Nobody joins or leaves after the first round."""
    needs_constants: bool = False
    """It takes its thresholds from the theorem's constants, and so from the number of rounds."""
    average: str = "tail"
    """The iterates that make the model, unless the job says otherwise."""
    weighs_sites: bool = False
    """It follows `Round.site_weights`."""
    believes_sizes: bool = False
    """No claim of rows is capped."""
    sliceable: bool = False
    """It takes every sum over the columns through `Setting.columns`."""
    matrices: int = 4
    """Arrays with a row for each worker: the reports, and what the defense keeps of them."""


class Defense(Protocol):
    """Made by `NAME(setting, **options)`, where `NAME:key=value` gives the options.

    A defense that tolerates fewer than (m - 1) // 2 attackers of m workers says how many in a
    method `most_tolerated(self, workers: int) -> int`.
    """

    state: State

    def aggregate(self, round: Round) -> Verdict: ...


class UserDefense:
    """Lets a defense return a plain array and do without `state`, and checks what it returns."""

    def __init__(self, name: str, defense: Any) -> None:
        if not callable(getattr(defense, "aggregate", None)):
            raise InputError(f"{name}(setting) should return an object with aggregate(round)")
        self._name, self._defense = name, defense
        if hasattr(defense, "most_tolerated"):
            self.most_tolerated = defense.most_tolerated

    @property
    def state(self) -> State:
        return getattr(self._defense, "state", {})

    @state.setter
    def state(self, state: State) -> None:
        if state or hasattr(self._defense, "state"):
            self._defense.state = state

    def aggregate(self, round: Round) -> Verdict:
        answer = self._defense.aggregate(round)
        verdict = answer if isinstance(answer, Verdict) else Verdict(answer)
        seats, dim = round.gradients.shape
        masks: Record = {
            name: self._vector(f"`{name}`", mask, seats, np.bool_)
            for name, mask in (("excluded", verdict.excluded), ("clipped", verdict.clipped))
            if mask is not None
        }
        gradient = self._vector("gradient", verdict.gradient, dim, round.gradients.dtype)
        tests = verdict.evidence.items()
        evidence = {test: self._vector(f"evidence {test!r}", x, seats, float) for test, x in tests}
        return replace(verdict, gradient=gradient, evidence=evidence, **masks)

    def _vector(self, what: str, value: object, size: int, dtype: Any) -> Array:
        vector = np.asarray(value)
        if vector.shape != (size,) or vector.dtype.kind not in "biuf":
            found = f"shape {vector.shape}" if vector.ndim else repr(value)
            raise InputError(f"{self._name}: its {what} should be {size} numbers, not {found}")
        return vector.astype(dtype, copy=False)


def worst_test(ratios: Mapping[str, float]) -> Record:
    """The `test` with the highest `ratio` to its threshold; None for both if there are no tests."""
    test = max(ratios, key=ratios.__getitem__, default=None)
    return {"test": test, "ratio": None if test is None else ratios[test]}


def accusation(ratios: Mapping[str, float], reasons: Mapping[str, str], when: str = "") -> Record:
    """Why a worker is excluded: the `test`, its `ratio` and the `reason`."""
    worst = worst_test(ratios)
    if (worst["ratio"] or 0) < 1:  # A test that it passes is not the reason.
        return {"test": None, "ratio": None, "reason": f"the defense set it aside{when}"}
    words, size = reasons.get(worst["test"], "it failed a test"), f"{worst['ratio']:.3g}"
    measure = "just over" if size == "1" else f"{size} times"
    return worst | {"reason": f"{words} ({worst['test']}: {measure} the threshold{when})"}
