"""From what the user typed, and left out, to a grid."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from byzmd.common import InputError, Record, log, specs
from byzmd.common.job import make_job
from byzmd.gauntlet.grid import ALL_ATTACKS, ALL_DEFENSES, Grid
from byzmd.gauntlet.journal import REPORTS, RUNS, job_key
from byzmd.gauntlet.runner import run_job
from byzmd.worker.attacks import BACKDOORS

AXES = ("defense", "attack", "byzantine", "step", "seed")
NAMED_STEPS = "auto", "theory"
DEFAULT_SHARE = 0.3
"""Of the workers attack, unless the user says how many."""


def plan_grid(
    settings: Mapping[str, Any], defenses: str, attacks: str, counts: str, steps: str, seeds: int
) -> Grid:
    """The lists are written `A,B`. Defenses and attacks default to all, and the job's own."""
    shared = {key: value for key, value in settings.items() if key not in (*AXES, "out", "resume")}
    job = make_job(**shared, step=settings.get("step"), seed=settings.get("seed", 0))
    counts = counts or str(settings.get("byzantine") or max(1, int(DEFAULT_SHARE * job.workers)))
    for text in (text for text in split_list(counts) if not text.isdecimal()):
        raise InputError(f"--byzantine takes numbers of attackers, such as 2,4; not {text!r}")
    tried = [x if x in NAMED_STEPS else specs.number(x, "--steps") for x in split_list(steps)]
    probe = {**shared, "rounds": 1, "warmup": 0, "attack_from": 1, "seed": job.seed}

    def listed(text: str, key: str, every: tuple[str, ...]) -> list[str]:
        return split_list(text or ",".join([*_usable(every, probe), str(settings.get(key, ""))]))

    return Grid(
        settings=shared,
        defenses=listed(defenses, "defense", ALL_DEFENSES),
        attacks=listed(attacks, "attack", ALL_ATTACKS),
        counts=[int(text) for text in split_list(counts)],
        steps=tried if steps else [job.step],
        seeds=range(job.seed, job.seed + seeds),
    )


def output_folder(out: str | Path | None, grid: Grid) -> Path:
    """By default a folder named after the job, so that the same command finds its own runs."""
    if out is None:
        return Path("runs") / f"gauntlet-{job_key(make_job(**grid.settings, seed=0))[:8]}"
    folder = Path(out)
    if not next(path for path in (folder, *folder.parents) if path.exists()).is_dir():
        raise InputError(f"--out {folder} cannot be a folder: a file is in the way")
    if not (folder / RUNS).exists() and (held := [x for x in REPORTS if (folder / x).exists()]):
        raise InputError(f"--out {folder} holds a {held[0]} of your own: choose another folder")
    return folder


def split_list(text: str) -> list[str]:
    """The distinct items of `a,b:x=1,y=2,c`: a bare `key=value` belongs to the item before it."""
    items = (item.strip() for item in re.split(r",(?!\s*[\w-]+\s*=)", text))
    return list(dict.fromkeys(item if ".py" in item else item.lower() for item in items if item))


def _usable(names: tuple[str, ...], probe: Mapping[str, Any]) -> list[str]:
    """Without those that need what this problem lacks: constants, labels or images."""
    needs: dict[str, Record] = {"paper": {"defense": "paper", "tolerate": None}}
    for name in ("label-flip", *BACKDOORS):
        needs[name] = {"defense": "mean", "tolerate": None, "attack": name, "byzantine": 1}
    usable = list(names)
    for name in needs.keys() & names:
        run_job(make_job(**{**probe, "defense": "mean"}))  # A fault of the job's own is an error.
        try:
            run_job(make_job(**{**probe, **needs[name]}))
        except InputError as error:
            log.info("%s is left out: %s", name, error)
            usable.remove(name)
    return usable
