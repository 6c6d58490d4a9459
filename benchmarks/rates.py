"""Excess risk on `synthetic` against T, m, α and d, beside the published rate.

    python benchmarks/rates.py [--picture FILE]

Finished runs are kept in --out, so it goes on after a stop.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from byzmd.common.geometries import make_geometry
from byzmd.common.problems.synthetic import Synthetic
from byzmd.gauntlet import tables
from byzmd.gauntlet.grid import Grid
from byzmd.gauntlet.runner import run_grid

BASE = {"T": 500, "m": 20, "α": 0.2, "d": 100}
SWEEPS = {
    "T": (125, 250, 500, 1000, 2000, 4000),
    "m": (5, 10, 20, 40, 80),
    "α": (0, 0.1, 0.2, 0.3, 0.4),
    "d": (10, 100, 1000, 10_000),
}
ATTACK, NOISE, FAILURE_PROBABILITY = "ipm:2", 0.1, 0.01
RATE = "C (R²/T + 1/√(mT) + α/√T)"
LINES = {
    "paper, --step theory": ("paper", "theory"),
    "auto, --step auto": ("auto", "auto"),
    "oracle, --step auto": ("oracle", "auto"),
}


def published_rate(point):
    """Without its constant factors and logarithms; R² = log d on the simplex."""
    t, m, alpha, d = point.values()
    problem, simplex = Synthetic(d, NOISE, 1), make_geometry("simplex", d)
    c, _ = problem.theory_constants(simplex, m * t, FAILURE_PROBABILITY)
    return c * (math.log(d) / t + 1 / math.sqrt(m * t) + alpha / math.sqrt(t))


def excess_risk(point, defense, step, options):
    t, m, alpha, d = point.values()
    settings = {"rounds": t, "workers": m, "dim": d, "noise": NOISE}
    grid = Grid(settings, [defense], [ATTACK], [round(alpha * m)], [step], range(options.seeds))
    journal = options.out / f"{defense}.jsonl"
    results = run_grid(grid, journal, options.jobs)
    return np.mean([outcome.metrics["excess_risk"] for outcome in results.values()])


def sweep(name, options):
    points = [BASE | {name: value} for value in SWEEPS[name]]
    curves = {RATE: [published_rate(point) for point in points]}
    for label, (defense, step) in LINES.items():
        curves[label] = [excess_risk(point, defense, step, options) for point in points]
    return curves


def trend(name, risks):
    """The exponent of a fitted power law; for α, which starts at 0, last over first."""
    if name == "α":
        return f"× {risks[-1] / risks[0]:.1f}"
    return f"{np.polyfit(np.log(SWEEPS[name]), np.log(risks), 1)[0]:+.2f}"


def draw(sweeps, path):
    figure = Figure(figsize=(10, 3.1), layout="constrained")
    panels = figure.subplots(1, len(sweeps), sharey=True)
    for axes, (name, curves) in zip(panels, sweeps.items(), strict=True):
        for label, risks in curves.items():
            axes.plot(SWEEPS[name], risks, "k--" if label == RATE else "o-", label=label, ms=4)
        axes.set(xlabel=name, yscale="log", xscale="linear" if name == "α" else "log")
        axes.set_xticks(SWEEPS[name], map(str, SWEEPS[name]), fontsize=8)
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("excess risk")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/rates"))
    parser.add_argument("--picture", type=Path, help="by default rates.png in --out")
    options = parser.parse_args()
    sweeps = {name: sweep(name, options) for name in SWEEPS}
    draw(sweeps, options.picture or options.out / "rates.png")
    rows = [[label, *(trend(n, sweeps[n][label]) for n in SWEEPS)] for label in (RATE, *LINES)]
    print(tables.markdown([["curve", *SWEEPS], *rows]))


if __name__ == "__main__":
    main()
