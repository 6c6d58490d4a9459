"""The options --slices and --ray, and the holding that they ask for."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from byzmd.common.errors import InputError
from byzmd.common.job import Job
from byzmd.master.holding import HERE, Holding
from byzmd.master.slices.layout import check_job
from byzmd.master.transport.listener import Door


@dataclass(frozen=True)
class Slicing:
    """These say where a run is computed, not what: they are no part of the stored job."""

    count: int | None = None
    ray: str | None = None

    def check(self, job: Job) -> None:
        if self.count is not None:
            check_job(job, self.count)
        elif self.ray:
            raise InputError("--ray needs --slices N")

    @contextlib.contextmanager
    def holding(self, job: Job, door: Door) -> Iterator[Holding]:
        self.check(job)
        if self.count is None:
            yield HERE
            return
        from byzmd.master.slices.cluster import connected

        with connected(self.ray):
            from byzmd.master.slices.coordinator import SlicedHolding

            with contextlib.closing(SlicedHolding(job, self.count, door)) as slices:
                yield slices


UNSLICED = Slicing()
