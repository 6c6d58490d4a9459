"""The gauntlets of docs/results.md.

    python benchmarks/results.py [CASE...] [--parts auto,baselines] [--full]

Finished runs are kept in --out, so it goes on after a stop, and can be run in parts.
After a change to a defense, delete its files there: CASE/DEFENSE.jsonl.
"""

import argparse
import sys
from pathlib import Path

from byzmd.gauntlet import tables
from byzmd.gauntlet.grid import ALL_ATTACKS, ALL_DEFENSES, Grid
from byzmd.gauntlet.journal import Journal
from byzmd.gauntlet.runner import run_grid
from byzmd.gauntlet.scores import badness, choose_metric, make_board

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import datasets

MNIST = {"problem": "logistic", "data": "mnist", "target": "label", "batch_size": 16, "rounds": 400}
CASES = {
    "mnist": (8, MNIST),
    "mnist-dirichlet-1": (8, MNIST | {"partition": "dirichlet:1"}),
    "mnist-dirichlet-0.1": (4, MNIST | {"partition": "dirichlet:0.1"}),
    "digits": (8, {"problem": "logistic", "data": "digits", "target": "label", "rounds": 1000}),
    "synthetic": (8, {"dim": 1000, "noise": 0.1, "batch_size": 1, "step": 0.5, "rounds": 2000}),
}
ATTACKS = tuple(attack for attack in ALL_ATTACKS if attack != "backdoor")
HARDEST = 2
"""Without --full, `auto` meets each attack with one seed, and so many of them with all seeds."""
STRONGEST = ("caf", "nnm-trimmed-mean", "centered-clipping:momentum=0.9")
OTHERS = tuple(
    name
    for name in ALL_DEFENSES
    if name not in ("oracle", "auto", "paper", "mean", "centered-clipping", *STRONGEST)
)
TABLE_STEPS, SYNTHETIC_STEPS = (0.01, 0.03, 0.1), (0.5, 0.15, 0.05)


def run(name, defense, attacks, options, seeds=1, steps=None):
    """One defense's standing on a case, at the best of the steps, and the metric."""
    count, settings = CASES[name]
    settings = settings | {"workers": 20}
    step = settings.pop("step", "auto")
    if "data" in settings:
        path = options.out / f"{settings['data']}.parquet"
        settings["data"] = path if path.exists() else getattr(datasets, settings["data"])(path)
    grid = Grid(settings, [defense], attacks, [count], steps or [step], range(seeds))
    journal = Journal(options.out / name / f"{defense.split(':')[0]}.jsonl")
    results = run_grid(grid, journal, options.jobs, lambda *progress: None)
    found = {metric for outcome in results.values() for metric in outcome.metrics}
    metric = choose_metric(None, found or {"score"})
    return make_board(results, count, metric).standings[0], metric


def auto_column(name, options):
    """`auto` under each attack, and the oracle. A star marks a figure from one seed."""
    standing, metric = run(name, "auto", ATTACKS, options)
    order = sorted(ATTACKS, key=lambda attack: -badness(standing.scores[attack], metric))
    hardest = order if options.full else order[:HARDEST]
    scores = standing.scores | run(name, "auto", hardest, options, options.seeds)[0].scores
    for label, seeds in ("oracle", options.seeds), ("oracle, first seed", 1):
        scores[label] = run(name, "oracle", ["zero"], options, seeds)[0].worst
    return {
        label: tables.score_text(score)
        + "*" * (score.seeds == 1)
        + f" ({score.honest_excluded or 0:.2g})" * bool(score.honest_excluded)
        for label, score in scores.items()
    }


def baseline_column(name, options):
    """Each baseline's worst case at its best step. Fewer attacks than all can only flatter it."""
    steps = SYNTHETIC_STEPS if name == "synthetic" else TABLE_STEPS
    column = {}
    for defense in (*STRONGEST, *OTHERS):
        attacks = ["ipm:2", "ipm:0.5"] if defense in STRONGEST else ["ipm:2"]
        if options.full and defense in STRONGEST:
            attacks = ATTACKS
        best, _ = run(name, defense, attacks, options, options.seeds if options.full else 1, steps)
        where = f" ({best.worst_attack}, step {best.step})" * (best.worst.status == "ok")
        column[defense] = tables.score_text(best.worst) + where
    return column


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--parts", default="auto,baselines")
    parser.add_argument("--full", action="store_true", help="every attack with every seed")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/results"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for part in options.parts.split(","):
        make = {"auto": auto_column, "baselines": baseline_column}[part]
        columns = [make(name, options) for name in options.cases]
        rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
        print(tables.markdown([[part, *options.cases], *rows]), flush=True)


if __name__ == "__main__":
    main()
