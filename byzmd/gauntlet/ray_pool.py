"""`byzmd gauntlet --ray`: joblib's back end for Ray in place of the local processes."""

import contextlib
from collections.abc import Iterator

import joblib

from byzmd.common.errors import RunError
from byzmd.master.slices.cluster import connected


@contextlib.contextmanager
def on_ray(address: str, processes: int | None) -> Iterator[int]:
    """Gives the number of runs at a time: `processes`, up to one for each of the cluster's CPUs."""
    with connected(address):
        import ray
        from ray.util.joblib.ray_backend import RayBackend

        class Streaming(RayBackend):  # type: ignore[misc]
            supports_return_generator = True  # So each run reaches the journal when it ends.

        if not (cpus := int(ray.cluster_resources().get("CPU", 0))):
            raise RunError(f"the Ray cluster at {address} offers no CPU")
        options = {"num_cpus": 1, "scheduling_strategy": "SPREAD"}
        try:
            with joblib.parallel_config(Streaming(ray_remote_args=options)):
                yield min(cpus, processes or cpus)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError:
            raise RunError("Ray has lost a node; the same command goes on from there") from None
