"""The gauntlets of docs/results.md.

    python benchmarks/results.py [CASE...] [--parts auto,strongest,others] [--hardest N] [--screen]

Finished runs are kept in --out, so it goes on after a stop, and can be run in parts.
After a change to a defense, delete its files there: CASE/DEFENSE.jsonl.
"""

import argparse
import sys
from pathlib import Path

from byzmd.gauntlet import tables
from byzmd.gauntlet.grid import ALL_ATTACKS, ALL_DEFENSES, Grid
from byzmd.gauntlet.runner import run_grid
from byzmd.gauntlet.scores import Metric, badness, make_board
from byzmd.worker.attacks import BACKDOORS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import datasets

DIGITS = {"problem": "logistic", "data": "digits", "target": "label", "rounds": 200}
CASES = {
    "1-of-5": (1, DIGITS | {"workers": 5}),
    "2-of-7": (2, DIGITS | {"workers": 7}),
    "3-of-10": (3, DIGITS | {"workers": 10}),
    "8-of-20": (8, DIGITS | {"workers": 20}),
    "skewed-1-of-5": (1, DIGITS | {"workers": 5, "partition": "dirichlet:0.5"}),
    "skewed-2-of-5": (2, DIGITS | {"workers": 5, "partition": "dirichlet:0.5"}),
    "skewed-4-of-20": (4, DIGITS | {"workers": 20, "partition": "dirichlet:0.5"}),
    "mnist": (8, DIGITS | {"workers": 20, "data": "mnist", "batch_size": 16, "rounds": 400}),
    "synthetic": (8, {"workers": 20, "dim": 1000, "step": 0.5, "rounds": 2000}),
}
ATTACKS = ("sign-flip:3", *(attack for attack in ALL_ATTACKS if attack not in BACKDOORS))
SCREEN = ("ipm:2", "mimic", "split", "plead", "oust", "label-flip")
"""A baseline meets these first: they rule out most steps, or are the hardest for `auto`."""
STRONGEST = ("caf", "nnm-trimmed-mean", "centered-clipping:momentum=0.9")
OTHERS = tuple(
    name
    for name in ALL_DEFENSES
    if name not in ("oracle", "auto", "paper", "mean", "centered-clipping", *STRONGEST)
)
TABLE_STEPS, SYNTHETIC_STEPS = (0.03, 0.1, 0.3), (0.05, 0.15, 0.5)


class Case:
    def __init__(self, name, options):
        self.name, self.options = name, options
        self.count, settings = CASES[name]
        self.settings = dict(settings)
        self.step = self.settings.pop("step", "auto")
        self.metric, self.steps = Metric("excess_risk", False), SYNTHETIC_STEPS
        if data := settings.get("data"):
            path = options.out / f"{data}.parquet"
            self.settings["data"] = path if path.exists() else getattr(datasets, data)(path)
            self.metric, self.steps = Metric("accuracy", True), TABLE_STEPS

    def run(self, defense, attacks, step, seeds=1):
        """A defense's standing under these attacks."""
        grid = Grid(self.settings, [defense], attacks, [self.count], [step], range(seeds))
        journal = self.options.out / self.name / f"{defense.split(':')[0]}.jsonl"
        results = run_grid(grid, journal, self.options.jobs)
        return make_board(results, self.count, self.metric).defenses[defense]

    def tuned(self, defense, attacks):
        """At the step with the best worst case. A step meets no more attacks once it is behind."""
        standings = {step: self.run(defense, attacks[:1], step) for step in self.steps}
        while True:
            best = min(standings.values(), key=lambda one: badness(one.worst, self.metric))
            if len(best.attacks) == len(attacks):
                return best
            standings[best.step] = self.run(defense, attacks[: len(best.attacks) + 1], best.step)

    def auto(self):
        """`auto` under each attack, and the oracle. A star marks a figure from one seed."""
        scores, seeds = self.run("auto", ATTACKS, self.step).attacks, self.options.seeds
        order = sorted(ATTACKS, key=lambda attack: -badness(scores[attack], self.metric))
        scores |= self.run("auto", order[: self.options.hardest], self.step, seeds).attacks
        for label, count in ("oracle", seeds), ("oracle, first seed", 1):
            scores[label] = self.run("oracle", ["zero"], self.step, count).worst
        return {label: _text(score) for label, score in scores.items()}

    def baselines(self, defenses, attacks, seeds):
        """The first seed picks each one's step and worst attack. That can only flatter it."""
        column = {}
        for defense in defenses:
            best = self.tuned(defense, attacks)
            worst = self.run(defense, [best.worst_attack], best.step, seeds).worst
            where = f" ({best.worst_attack}, step {best.step})" * (worst.status == "ok")
            column[defense] = _text(worst) + where
        return column

    def strongest(self):
        attacks = SCREEN if self.options.screen else tuple(dict.fromkeys((*SCREEN, *ATTACKS)))
        return self.baselines(STRONGEST, attacks, self.options.seeds)

    def others(self):
        return self.baselines(OTHERS, ["ipm:2"], seeds=1)


def _text(score):
    excluded = f" ({score.honest_excluded:.2g})" if score.honest_excluded else ""
    return tables.score_text(score) + "*" * (score.seeds == 1) + excluded


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--parts", default="auto,strongest,others")
    parser.add_argument("--hardest", type=int, help="`auto` meets only so many with every seed")
    parser.add_argument("--screen", action="store_true", help=f"the strongest meet only {SCREEN}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/results"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for part in options.parts.split(","):
        columns = [getattr(Case(name, options), part)() for name in options.cases]
        rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
        print(tables.markdown([[part, *options.cases], *rows]), flush=True)


if __name__ == "__main__":
    main()
