"""Runs the cells that are not finished yet, in parallel: in local processes, or on Ray."""

import contextlib
import functools
import logging
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np

from byzmd.common import RunError, log
from byzmd.common.errors import ToleranceError
from byzmd.common.job import Job
from byzmd.deploy.shards import deal_shards
from byzmd.gauntlet.grid import Grid
from byzmd.gauntlet.journal import Outcome, add_to_journal, job_key, read_journal
from byzmd.gauntlet.scores import Results, choose_metric
from byzmd.master.slices.cluster import connected
from byzmd.master.studies.start import Supplies
from byzmd.simulator import simulate

NO_CONTEST = {"defense": "mean", "tolerate": None, "average": "all", "attack": None, "byzantine": 0}
"""Runs that differ only in these settings deal their data alike."""
IDLE_SECONDS = 10
"""How long the pool's processes outlive a gauntlet that was killed."""


def run_grid(
    grid: Grid, journal: Path, cores: int | None, metric: str | None = None, ray: str | None = None
) -> Results:
    """Every cell's outcome, from the journal or else from a run that is added to it."""
    jobs, outcomes = {cell: grid.job(cell) for cell in grid.cells()}, read_journal(journal)
    keys = {cell: job_key(job) for cell, job in jobs.items()}
    missing = {keys[cell]: job for cell, job in jobs.items() if keys[cell] not in outcomes}
    total = len(set(keys.values()))
    log.debug("runs are finished", extra={"count": (total - len(missing), total)})
    runs = [joblib.delayed(_run_keyed)(key, job, Path.cwd()) for key, job in missing.items()]
    here = joblib.parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=IDLE_SECONDS)
    with here, _on_ray(ray) if ray else contextlib.nullcontext() as cpus:
        processes = min(cores or cpus or joblib.cpu_count(), cpus or total, len(runs) or 1)
        pool = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1)
        for key, outcome in pool(runs):
            add_to_journal(journal, key, missing.pop(key), outcomes.setdefault(key, outcome))
            log.debug("runs are finished", extra={"count": (total - len(missing), total)})
            if outcome.status == "ok":
                choose_metric(metric, outcome.metrics)  # A wrong name should not wait for the end.
    results = {cell: outcomes[key] for cell, key in keys.items()}
    gaps = {(cell.defense, one.status): one for cell, one in results.items() if one.status != "ok"}
    for (defense, status), outcome in gaps.items():  # results.csv has every run's message.
        log.info("%s, %s: %s", defense, status, outcome.message)
    return results


def _run_keyed(key: str, job: Job, folder: Path) -> tuple[str, Outcome]:
    """The job's paths may be relative to `folder`. A job without any needs none on another node."""
    with contextlib.suppress(OSError):
        os.chdir(folder)
    return key, run_job(job)


@functools.lru_cache(maxsize=1)
def _shards(job: Job, key: str) -> Supplies:
    """Reading a table can take longer than the run. `key` changes when the file does."""
    return deal_shards(job, None)


def run_job(job: Job) -> Outcome:
    """Simulate quietly: runs that diverge or exclude workers are what a gauntlet is for."""
    level, began = log.level, time.process_time()
    log.setLevel(logging.ERROR)
    try:
        # Standard output is the result's, whatever a user's code prints.
        with np.errstate(all="ignore"), contextlib.redirect_stdout(sys.stderr):
            plain = job.model_copy(update=NO_CONTEST)
            result = simulate(job, _shards(plain, job_key(plain)))
        excluded, attackers = set(result["excluded"]), set(result["byzantine"])
        wronged = (excluded | set(result["lifted"])) - attackers
        outcome = Outcome("ok", result["metrics"], len(wronged), len(excluded & attackers))
    except ToleranceError as error:
        outcome = Outcome("n/a", message=str(error).partition(": ")[0])  # Less its advice.
    except RunError as error:
        outcome = Outcome("failed", message=str(error))
    finally:
        log.setLevel(level)
    return replace(outcome, seconds=round(time.process_time() - began, 3))


@contextlib.contextmanager
def _on_ray(address: str) -> Iterator[int]:
    """Makes that cluster joblib's back end, and gives the number of its CPUs."""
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
                yield cpus
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError:
            raise RunError("Ray has lost a node; the same command goes on from there") from None
