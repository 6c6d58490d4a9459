"""How often `auto` excludes someone, at any time, in a run in which nobody attacks.

    python benchmarks/false_alarms.py [--runs N] [--rounds T] [--heart heart.csv]

The runs of each kind are spread over several tables, and each has a seed of its own.
"""

import argparse
import itertools
import logging
import sys
import tempfile
from pathlib import Path

import byzmd

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import datasets

LABELS = {"problem": "logistic", "target": "label"}
TABLES = {
    "breast_cancer": LABELS,
    "digits": LABELS,
    "diabetes": {"problem": "linear", "target": "progression"},
}
HOSPITALS = {"problem": "logistic", "target": "disease", "ignore": ["site", "split"], "workers": 4}


class Alarms(logging.Handler):
    """Collects the exclusions, which a result would miss once the worker is readmitted."""

    def __init__(self):
        super().__init__()
        self.found = []

    def emit(self, record):
        if " is excluded: " in record.getMessage():
            self.found.append(record.getMessage())


def kinds(folder, heart):
    tables = [
        job | {"data": getattr(datasets, name)(Path(folder, f"{name}.parquet"))}
        for name, job in TABLES.items()
    ]
    skewed = [job | {"partition": "dirichlet:0.5"} for job in tables]
    yield "three workers", [job | {"workers": 3} for job in ({}, {"dim": 5}, {}, *tables)]
    yield "even", [job | {"workers": m} for m in (4, 5, 10, 20) for job in ({}, *tables)]
    yield "skewed", [job | {"workers": m} for m in (3, 6, 10) for job in skewed]
    if heart:
        job = HOSPITALS | {"data": heart, "partition": "column:site"}
        yield "hospitals", [job, job | {"step": 0.1}, job | {"weighting": "equal"}]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50, help="of each kind")
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--heart", type=Path, help="the four hospitals, with a `site` column")
    options = parser.parse_args()
    alarms, log = Alarms(), logging.getLogger("byzmd")
    log.handlers, log.propagate = [alarms], False
    log.setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as folder:
        for kind, jobs in kinds(folder, options.heart):
            count = 0
            for seed, job in zip(range(options.runs), itertools.cycle(jobs)):
                alarms.found.clear()
                byzmd.simulate(**job, rounds=options.rounds, seed=seed)
                if alarms.found:
                    count += 1
                    print(f"  seed {seed}, {job}: {alarms.found[0]}", flush=True)
            print(f"{kind}: someone excluded in {count} of {options.runs} runs", flush=True)


if __name__ == "__main__":
    main()
