"""Which jobs can be sliced, and which columns each slice gets."""

from itertools import pairwise

from byzmd.common.errors import InputError
from byzmd.common.geometries import make_geometry
from byzmd.common.job import Job
from byzmd.common.wire import MOST_SLICES
from byzmd.common.wire.packing import BLOCK, INT8

NO_CONSTRAINTS = "--slices does not work with constraints"


def check_job(job: Job, count: int) -> None:
    refusals = {
        f"--slices takes 1 to {MOST_SLICES}, not {count}": (
            type(count) is not int or not 1 <= count <= MOST_SLICES
        ),
        f"--slices works with the defenses auto and mean, not {job.defense}": (
            not job.traits.sliceable or "pre=" in job.defense
        ),
        f"--slices does not work with the geometry {job.geometry}, whose step sorts all the "
        "weights: use simplex": not make_geometry(job.geometry, 1).sliceable,
        NO_CONSTRAINTS: job.constraint,
        "--slices does not work with --patience": job.patience,
        "--slices needs a run folder for its checkpoints: give --out": job.out is None,
    }
    for refusal, applies in refusals.items():
        if applies:
            raise InputError(refusal)


def spans(dim: int, count: int, codec: str) -> list[range]:
    """As equal as they can be. No block of int8 is cut, so it rounds as it would without slices."""
    unit = BLOCK if codec == INT8 else 1
    units = -(-dim // unit)
    if count > units:
        blocks = f", in blocks of {BLOCK} under int8," if unit > 1 else ""
        raise InputError(f"{dim:,} weights{blocks} are too few for --slices {count}")
    edges = [min(dim, unit * (units * index // count)) for index in range(count + 1)]
    return [range(start, stop) for start, stop in pairwise(edges)]
