"""A site whose loop pulls its arrays toward its own number. Its argument is a JSON object.

It prints, as JSON, the arrays with which each turn began, and those that it ended with.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

import byzmd

index, settings = int(sys.argv[1]), json.loads(sys.argv[2]) if sys.argv[2:] else {}
fails_in, holds_in = settings.pop("fails_in", None), settings.pop("holds_in", None)
arrays = {
    "w": np.full(settings.pop("shape", [2, 3]), settings.pop("start", 1.0)),
    "scale": np.float32(2),
    "steps": np.zeros(1, int),
}
rng, seen = np.random.default_rng(index), {}


def plain():
    return {name: np.asarray(array).tolist() for name, array in arrays.items()}


for turn in byzmd.join(arrays, rows=100 * (index + 1), **settings):
    assert turn.number not in seen
    seen[turn.number] = plain()
    print(f"turn {turn.number}", file=sys.stderr, flush=True)
    turn.report(number=index)
    while turn.number == holds_in and not Path("go").exists():
        time.sleep(0.02)
    if turn.number == fails_in:
        raise ZeroDivisionError("a secret")
    arrays["w"] += (10 + index / 10 - arrays["w"]) / 4
    arrays["scale"] = arrays["scale"] + np.float64(1)
    arrays["steps"] += 1 + index**2
sys.stdout.write(json.dumps({"seen": seen, "final": plain()}) + "\n")  # Copies share a pipe.
