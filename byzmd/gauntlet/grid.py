"""Which runs a gauntlet is made of."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from math import prod
from typing import Any

from byzmd.common import InputError
from byzmd.common.defenses import DEFENSES, ORACLE, check_defense
from byzmd.common.job import Job, make_job
from byzmd.worker.attacks import make_attack

NO_ATTACK = "none"
ALL_DEFENSES = (ORACLE, *DEFENSES)
# fmt: off
ALL_ATTACKS = (
    NO_ATTACK, "sign-flip:1", "sign-flip:5", "gaussian:10", "label-flip", "zero", "stale:10",
    "ipm:0.5", "ipm:2", "noisy-ipm:2", "alie:1.5", "min-max", "mimic", "shift:1.5", "sleeper:5",
    "burst:50", "nan", "inf", "huge", "adaptive", "frame", "coup", "fan", "creep", "split",
    "dodge", "rig", "plead", "shun", "oust", "backdoor", "plant",
)
# fmt: on
UNTOLD = ("auto", "mean", ORACLE)
"""Every other defense is told how many attackers there are."""
MAX_CELLS = 100_000

Step = float | str


@dataclass(frozen=True)
class Cell:
    """One run."""

    defense: str
    attack: str
    byzantine: int
    step: Step
    seed: int


@dataclass(frozen=True)
class Grid:
    """Defenses × attacks × attacker counts × steps × seeds, on the job that `settings` describe."""

    settings: Mapping[str, Any]
    defenses: Sequence[str]
    attacks: Sequence[str]
    counts: Sequence[int]
    steps: Sequence[Step]
    seeds: Sequence[int]

    def __post_init__(self) -> None:
        size = prod(map(len, (self.defenses, self.attacks, self.counts, self.steps, self.seeds)))
        if not 0 < size <= MAX_CELLS:
            raise InputError(f"a gauntlet has from 1 to {MAX_CELLS:,} runs, not {size:,}")
        for defense in self.defenses:
            check_defense(defense)
        for attack in self.attacks:
            if attack != NO_ATTACK:
                make_attack(attack)
        for count, step, seed in itertools.product(self.counts, self.steps, self.seeds[-1:]):
            self.job(Cell("mean", "zero", count, step, seed))

    def cells(self) -> Iterator[Cell]:
        """Defenses vary fastest, so that one that cannot run is found out early."""
        for seed, step, count in itertools.product(self.seeds, self.steps, self.counts):
            for attack in self.attacks if count else [NO_ATTACK]:
                for defense in self.defenses:
                    yield Cell(defense, attack, 0 if attack == NO_ATTACK else count, step, seed)

    def job(self, cell: Cell) -> Job:
        name = cell.defense.split(":")[0]
        # The oracle never reads an attacker's report, so one job serves for most attacks.
        plain = name == ORACLE and cell.byzantine and not make_attack(cell.attack).probe
        attack = "zero" if plain else cell.attack
        told = {} if name in UNTOLD else {"tolerate": cell.byzantine}
        # The defenses that are compared filter gradients.
        own = asdict(cell) | {"attack": attack if cell.byzantine else None, "fit": "stochastic"}
        return make_job(**{**told, **self.settings, **own})
