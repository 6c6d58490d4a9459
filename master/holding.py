"""Where the model's columns are held. Ordinarily they are all in the master's own process.

`byzmd.master.slices` has the other case, in which the master's own core has no columns, and each
step below is also taken by every slice.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from byzmd.common.arrays import Array
from byzmd.common.columns import WHOLE, Columns
from byzmd.common.defenses import check_tolerance, make_defense
from byzmd.common.defenses.base import Defense, Setting
from byzmd.common.geometries import make_geometry
from byzmd.common.job import Job
from byzmd.common.queries.base import Query
from byzmd.master.core.core import Core
from byzmd.master.core.reports import Reports
from byzmd.master.core.seating import Seating
from byzmd.master.memory import check_memory
from byzmd.master.protocol.broadcast import Broadcast
from byzmd.master.protocol.outputs import Accounts
from byzmd.master.record.checkpoint import Checkpoint, Part, read_columns

DefenseMaker = Callable[[str, Setting], Defense]


@dataclass(frozen=True)
class Blueprint:
    job: Job
    setting: Setting
    fixed_step: float | None
    constraints: list[str]
    defend: DefenseMaker = make_defense

    def core(self, weights: Array, columns: Columns = WHOLE, first: int = 0) -> Core:
        """Over the columns that `weights` has, from the model's `first` on."""
        job, dim = self.job, self.setting.dim
        check_memory(job, weights)
        # A loop has its own optimizer, and with no attacker its round is to be FedAvg's.
        spec = "auto:momentum=0" if job.is_loop and job.defense == "auto" else job.defense
        own = tuple(at - first for at in self.setting.intercepts if 0 <= at - first < weights.size)
        defense = self.defend(spec, replace(self.setting, columns=columns, intercepts=own))
        check_tolerance(defense, job.workers, job.tolerate)
        geometry = make_geometry(job.geometry, dim, columns)
        return Core(job, dim, weights, geometry, defense, self.fixed_step, self.constraints)


class SliceLost(Exception):
    """Some columns are gone from memory, so the run must go back to its last checkpoint."""


class Holding:
    def gather(self, stopped: Callable[[], None]) -> None:
        """Wait until every slice has a place, and is blank. `stopped` may raise meanwhile."""

    def make_core(self, blueprint: Blueprint, weights: Array) -> Core:
        return blueprint.core(weights)

    def restore(self, core: Core, folder: Path, checkpoint: Checkpoint) -> None:
        core.restore(read_columns(folder, checkpoint))

    def request(self, query: Query[Any]) -> Broadcast:
        """Put the query's weights where the workers can get them."""
        return Broadcast(query)

    @contextmanager
    def advancing(self, reports: Reports, seating: Seating, accounts: Accounts) -> Iterator[None]:
        """Around the core's filter and step. It counts what was sent and received elsewhere."""
        yield

    def save(self, number: int) -> list[Part]:
        """Store the columns that are elsewhere, for the checkpoint of that round."""
        return []

    def model(self, own: Array) -> Array:
        """The whole model, given this core's columns of it."""
        return own

    def check(self) -> None:
        """Raise SliceLost if one is."""

    def release(self) -> None:
        """The model is stored, so a slice is no loss from now on."""


HERE = Holding()
