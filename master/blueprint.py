"""What a round core is made from, for all of the model's columns or for some."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from byzmd.common.arrays import Array
from byzmd.common.columns import Columns
from byzmd.common.defenses import check_tolerance
from byzmd.common.defenses.base import Defense, Setting
from byzmd.common.geometries import make_geometry
from byzmd.common.job import Job
from byzmd.master.core.core import Core
from byzmd.master.memory import check_memory

DefenseMaker = Callable[[str, Setting], Defense]


@dataclass(frozen=True)
class Blueprint:
    job: Job
    setting: Setting
    fixed_step: float | None
    constraints: list[str]

    def core(self, weights: Array, columns: Columns, defend: DefenseMaker) -> Core:
        """Over the columns that `weights` has."""
        job, dim = self.job, self.setting.dim
        check_memory(job, weights)
        defense = defend(job.defense, replace(self.setting, columns=columns))
        check_tolerance(defense, job.workers, job.tolerate)
        geometry = make_geometry(job.geometry, dim, columns)
        return Core(job, dim, weights, geometry, defense, self.fixed_step, self.constraints)
