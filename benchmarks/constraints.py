"""Constrained training under attack, against SciPy's SLSQP.

python benchmarks/constraints.py [CASE...] [--defenses auto,mean] [--attacks A,B] [--seed N]
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import joblib

import byzmd
from byzmd.common.errors import RunError

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import optima

CASES = {
    "cancer": (optima.cancer, "shared"),
    "portfolio": (optima.portfolio, "shared"),
    "cancer-dealt": (optima.cancer, "iid"),
    "portfolio-dealt": (optima.portfolio, "iid"),
}
ATTACKS = (
    "none,ipm:2,hide-violation:{half},fake-violation:{half},fake-violation:{tenth},"
    "sign-flip:3+hide-violation:{half}"
)
"""The lies are shares of the case's limit, and so no larger than the noise of one batch."""


def cell(case, **settings):
    logging.getLogger("byzmd").setLevel(logging.ERROR)
    try:
        result = byzmd.simulate(**case.job, **settings)
    except RunError:
        return "diverged"
    gap, violation = case.errors(result)
    excluded, attackers = set(result["excluded"]), set(result["byzantine"])
    text = f"{gap:+.1%}, {violation:.1%}"
    if excluded:
        text += f", {len(excluded & attackers)} + {len(excluded - attackers)} out"
    return text + ("" if result["feasible"] else ", not met")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--defenses", default="auto,mean")
    parser.add_argument("--attacks", default=ATTACKS)
    parser.add_argument("--rounds", type=int, default=2000)
    parser.add_argument("--workers", type=int, default=20, help="two in five of them attack")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    options = parser.parse_args()
    defenses = options.defenses.split(",")
    print("Each cell: the objective over SLSQP's, the violation over the limit, and how many")
    print("attackers + honest workers are excluded at the end.\n")
    print("| case | attack |", " | ".join(f"`{name}`" for name in defenses), "|")
    print("|---" * (2 + len(defenses)) + "|")
    with tempfile.TemporaryDirectory() as scratch, joblib.Parallel(options.jobs) as pool:
        for name in options.cases:
            make, partition = CASES[name]
            case = make(Path(scratch))
            job = {"partition": partition, "rounds": options.rounds, "seed": options.seed}
            job["workers"], count = options.workers, options.workers * 2 // 5
            lies = {"half": f"{case.limit / 2:.2g}", "tenth": f"{case.limit / 10:.2g}"}
            for attack in options.attacks.format(**lies).split(","):
                liars = {} if attack == "none" else {"byzantine": count, "attack": attack}
                cells = pool(
                    joblib.delayed(cell)(case, defense=defense, **job, **liars)
                    for defense in defenses
                )
                print(f"| {name} | `{attack}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
