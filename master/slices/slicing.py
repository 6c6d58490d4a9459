"""The options --slices and --ray: which jobs can be sliced, and the holding for them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from byzmd.common import InputError
from byzmd.common.geometries import make_geometry
from byzmd.common.job import Job
from byzmd.common.wire import MOST_SLICES
from byzmd.master.holding import HERE, Holding
from byzmd.master.transport.listener import Door


@dataclass(frozen=True)
class Slicing:
    """These say where a run is computed, not what: they are no part of the stored job."""

    count: int | None = None
    ray: str | None = None

    def check(self, job: Job) -> None:
        if (count := self.count) is None:
            if self.ray:
                raise InputError("--ray needs --slices N")
            return
        refusals = {
            f"--slices takes 1 to {MOST_SLICES}, not {count}": (
                type(count) is not int or not 1 <= count <= MOST_SLICES
            ),
            f"--slices works with the defenses auto and mean, not {job.defense}": (
                not job.traits.sliceable or "pre=" in job.defense
            ),
            f"--slices does not work with the geometry {job.geometry}, whose step sorts all the "
            "weights: use simplex": not make_geometry(job.geometry, 1).sliceable,
            "--slices does not work with constraints": job.constraint,
            "--slices does not work with a loop of your own": job.is_loop,
            "--slices does not work with --trusted-data": job.trusted_data,
            "--slices does not work with --patience": job.patience,
            "--slices needs a run folder for its checkpoints: give --out": job.out is None,
        }
        for refusal, applies in refusals.items():
            if applies:
                raise InputError(refusal)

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
