"""The LoRA example over gRPC with one attacker among five, against the oracle.

Run from the repository's root, with transformers and peft installed: python benchmarks/lora.py
"""

import argparse
import sys
from pathlib import Path

import byzmd
from byzmd.common import specs
from byzmd.common.problems.base import Shard

sys.path.append(str(Path(__file__).parent / "contenders"))
from outcomes import outcome, show

PROBLEM = f"{Path(__file__).parents[1] / 'examples' / 'lora.py'}:problem"
JOB = {"problem": PROBLEM, "workers": 5, "byzantine": 1, "seed": 0, "batch_size": 2}
JOB |= {"rounds": 8, "local_optimizer": "adamw", "local_steps": 3}
DEADLINE = 600
"""No worker is ever late, so a busy machine gives the same losses."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attack", default="sign-flip:2")
    job = JOB | vars(parser.parse_args())
    untrained = specs.load(PROBLEM)(Shard(None, 1, None, JOB["batch_size"]))
    show("model", "loss", "accuracy", "excluded", "honest ever excluded")
    first = untrained.evaluate(untrained.initial_weights())
    show("pretrained", first["loss"], first["accuracy"])
    oracle = byzmd.simulate(**job, defense="oracle")["metrics"]
    show("oracle", oracle["loss"], oracle["accuracy"])
    run = outcome(byzmd.run, **job, deadline=DEADLINE)
    loss = run.result["metrics"]["loss"]
    show("auto", loss, run.accuracy, run.result["exclusions"], len(run.wronged))


if __name__ == "__main__":
    main()
