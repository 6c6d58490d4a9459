"""How soon plain liars are named, on even shards of digits: python benchmarks/late_liars.py"""

import itertools
import logging
import sys
import tempfile
from pathlib import Path

import byzmd

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import datasets

PATIENCE = 100
CLUSTERS, STARTS = ((1, 5), (2, 7), (3, 10), (8, 20)), (1, 40, 120)


def main():
    logging.getLogger("byzmd").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        job = {"problem": "logistic", "fit": "stochastic", "target": "label"}
        job["data"] = datasets.digits(Path(folder) / "digits.parquet")
        for attack in "sign-flip:3", "gaussian:10", "ipm:2":
            delays, tests, missed, framed = [], set(), 0, 0
            for seed, ((liars, workers), start) in enumerate(itertools.product(CLUSTERS, STARTS)):
                lie = {"byzantine": liars, "attack": attack, "attack_from": start}
                result = byzmd.simulate(
                    **job, **lie, workers=workers, rounds=start + PATIENCE - 1, seed=seed
                )
                named = result["exclusions"] | result["lifted"]
                missed += len(set(result["byzantine"]) - set(named))
                framed += len(set(named) - set(result["byzantine"]))
                delays += [why["round"] - start + 1 for why in named.values()]
                tests |= {why["test"] for why in named.values()}
            print(f"{attack}: named after {min(delays)} to {max(delays)} rounds, by {tests};")
            print(f"  {missed} liars are missed, and {framed} honest workers excluded", flush=True)


if __name__ == "__main__":
    main()
