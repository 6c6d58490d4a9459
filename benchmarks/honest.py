"""What a defense costs honest consortia, against the mean weighted by all their rows.

    python benchmarks/honest.py [--tuned] [--defense NAME] [--seeds N] [--alarm-seeds N]

These are gauntlets without an attack. Finished runs are kept in --out.
"""

import argparse
import statistics
from pathlib import Path

from contenders import consortia

from byzmd.gauntlet import tables
from byzmd.gauntlet.grid import NO_ATTACK, Grid
from byzmd.gauntlet.runner import run_grid

UNTUNED_SEED = 100


def outcome(case, defense, seed, options):
    settings = consortia.settings(case, seed, options.out)
    grid = Grid(settings, [defense], [NO_ATTACK], [0], [settings.pop("step", "auto")], [seed])
    [found] = run_grid(grid, options.out / "runs.jsonl", 1).values()
    assert found.status == "ok", found.message
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tuned", action="store_true", help="the half that `auto` was tuned on")
    parser.add_argument("--defense", default="auto")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--alarm-seeds", type=int, default=0, help="more, to count exclusions")
    parser.add_argument("--out", type=Path, default=Path("runs/honest"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    cases, first = (consortia.TUNED, 0) if options.tuned else (consortia.UNTUNED, UNTUNED_SEED)
    seeds = range(first, first + options.seeds + options.alarm_seeds)
    rows = [["case", "data", "model", "sites", "mean", "points lost", "at worst", "recall lost"]]
    costs, alarms = [], 0
    for name, case in cases.items():
        ours = [outcome(case, options.defense, seed, options) for seed in seeds]
        plain = [outcome(case, "mean", seed, options) for seed in seeds[: options.seeds]]
        metric = "accuracy" if "accuracy" in plain[0].metrics else "r2"
        lost, *recalls = (
            [a.metrics[key] - b.metrics[key] for a, b in zip(plain, ours, strict=False)]
            for key in (metric, *(f"recall_{label}" for label in case.rare))
        )
        costs.append(100 * statistics.mean(lost))
        alarms += sum(bool(one.honest_excluded) for one in ours)
        level = statistics.mean(one.metrics[metric] for one in plain)
        recall = f"{max(map(statistics.mean, recalls)):.2f}" if recalls else ""
        figures = f"{level:.3f}", f"{costs[-1]:.1f}", f"{100 * max(lost):.1f}", recall
        rows.append([name, case.data, case.model, str(len(case.sizes) or case.deal), *figures])
    print(tables.markdown(rows))
    print(f"On average {statistics.mean(costs):.2f} points are lost.")
    print(f"Somebody was excluded in {alarms} of {len(cases) * len(seeds)} runs.")


if __name__ == "__main__":
    main()
