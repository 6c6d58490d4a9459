"""Where the model's columns are held, and whether they fit. Ordinarily the master holds all.

`byzmd.master.slices` has the other case, in which the master's own core has no columns, and each
step below is also taken by every slice.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from byzmd.common import WHOLE, Array, Columns, InputError, log
from byzmd.common.defenses import check_tolerance, make_defense
from byzmd.common.defenses.base import Setting
from byzmd.common.geometries import make_geometry
from byzmd.common.job import Job
from byzmd.common.queries.base import Query
from byzmd.master.core import Core, Reports, Seating
from byzmd.master.protocol.broadcast import Broadcast
from byzmd.master.protocol.outputs import Accounts
from byzmd.master.record.checkpoint import Checkpoint, Part, read_columns

MIB = 2**20
BASE = 100 * MIB
VECTORS = 12
"""Arrays of the model's size: iterates, averages in float64, the broadcast, temporaries."""
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Blueprint:
    job: Job
    setting: Setting
    fixed_step: float | None
    constraints: list[str]

    def core(self, weights: Array, columns: Columns = WHOLE, first: int = 0) -> Core:
        """Over the columns that `weights` has, from the model's `first` on."""
        job, dim = self.job, self.setting.dim
        check_memory(job, weights)
        # A loop has its own optimizer, and with no attacker its round is to be FedAvg's.
        spec = "auto:momentum=0" if job.is_loop and job.defense == "auto" else job.defense
        defense = make_defense(spec, replace(self.setting, columns=columns, first=first))
        check_tolerance(defense, job.workers, job.tolerate)
        geometry = make_geometry(job.geometry, dim, columns)
        return Core(job, weights, geometry, defense, self.fixed_step, self.constraints)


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

    def advancing(
        self, reports: Reports, seating: Seating, accounts: Accounts
    ) -> AbstractContextManager[None]:
        """Around the core's filter and step. It counts what was sent and received elsewhere."""
        return nullcontext()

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


def memory_need(job: Job, weights: Array, workers: int) -> int:
    """An estimate of the master's peak, in bytes, without what a user's problem takes."""
    rows = VECTORS + workers * job.traits.matrices
    streams = workers * min(2 * weights.nbytes + MIB // 8, 8 * MIB)
    return BASE + rows * weights.nbytes + streams + 200 * workers**2


def check_memory(job: Job, weights: Array) -> None:
    # A container's limit is invisible to psutil.
    limits = (path.read_text().strip() for path in map(Path, CGROUP_LIMITS) if path.exists())
    free = min([psutil.virtual_memory().available, *(int(n) for n in limits if n.isdigit())])
    if (need := memory_need(job, weights, job.workers)) > free:
        raise InputError(
            f"{job.workers:,} workers with {weights.size:,} weights need about {size(need)} of "
            f"memory at the master, and {size(free)} is available"
        )


def log_memory(job: Job, weights: Array) -> None:
    now, most = (memory_need(job, weights, count) for count in (job.workers, job.seats))
    spare = f", and {size(most)} with all {job.seats} seats taken" if most > now else ""
    log.info("the master needs about %s of memory%s", size(now), spare)


def size(count: int) -> str:
    return f"{count / MIB:,.0f} MiB" if count < 10_000 * MIB else f"{count / 2**30:,.1f} GiB"
