"""How much memory a job needs, and refusing one that cannot fit."""

import logging
from pathlib import Path

import psutil

from byzmd.common.arrays import Array
from byzmd.common.errors import InputError
from byzmd.common.job import Job

MIB = 2**20
BASE = 100 * MIB
VECTORS = 12
"""Arrays of the model's size: iterates, averages in float64, the broadcast, temporaries."""
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_need(job: Job, weights: Array, workers: int) -> int:
    """An estimate of the master's peak, in bytes, without what a user's problem takes."""
    rows = VECTORS + workers * job.traits.matrices
    streams = workers * min(2 * weights.nbytes + MIB // 8, 8 * MIB)
    return BASE + rows * weights.nbytes + streams + 200 * workers**2


def check_memory(job: Job, weights: Array) -> None:
    need, free = memory_need(job, weights, job.workers), _available()
    if need > free:
        raise InputError(
            f"{job.workers:,} workers with {weights.size:,} weights need about {size(need)} of "
            f"memory at the master, and {size(free)} is available"
        )


def log_memory(job: Job, weights: Array) -> None:
    now, most = (memory_need(job, weights, count) for count in (job.workers, job.seats))
    spare = f", and {size(most)} with all {job.seats} seats taken" if most > now else ""
    logging.getLogger("byzmd").info("the master needs about %s of memory%s", size(now), spare)


def size(count: int) -> str:
    return f"{count / MIB:,.0f} MiB" if count < 10_000 * MIB else f"{count / 2**30:,.1f} GiB"


def _available() -> int:
    """A container's limit is invisible to psutil."""
    limits = (path.read_text().strip() for path in map(Path, CGROUP_LIMITS) if path.exists())
    return min([psutil.virtual_memory().available, *(int(n) for n in limits if n.isdigit())])
