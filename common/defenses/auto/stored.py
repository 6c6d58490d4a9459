"""Opening the states that earlier releases stored. The first has no version."""

import numpy as np

from byzmd.common.arrays import State, dual_norm
from byzmd.common.columns import Columns
from byzmd.common.defenses.auto.evidence.strikes import STRIKES
from byzmd.common.defenses.auto.part import MOMENTUM

VERSION = 3


def upgraded(state: State, columns: Columns) -> State:
    """The momenta go on. An excluded worker stays out until the new tests have had time."""
    if state.get("version") == VERSION:
        return state
    reports = np.full(len(state["excluded"]), float(state["rounds"][0]))
    progress = state.get("progress", np.zeros(1))
    return {name: state[name] for name in ("momenta", "rounds", "excluded", "peak")} | {
        "mass": state.get("mass", reports.clip(0, 1 / (1 - MOMENTUM))),
        "reports": reports,
        "momentum_squares": columns.sum(dual_norm(state["momenta"], "l2") ** 2),
        "strikes": np.outer([0, 0, 4.0 * STRIKES], state["excluded"]),
        **dict.fromkeys(("fall", "progress", "past_progress"), progress),
    }
