"""The status of a run, from its folder."""

from pathlib import Path
from typing import Any

from byzmd.common.errors import InputError
from byzmd.common.names import natural_order
from byzmd.master.page.notices import warnings
from byzmd.master.page.run import Run
from byzmd.master.record.folder import JOB
from byzmd.master.record.standings import STATES
from byzmd.master.record.state import read_state
from byzmd.master.record.status import blank_status, state_in_words


def stored_status(folder: Path) -> dict[str, Any]:
    """The state at the last round that `folder` holds, whether or not its master still runs."""
    if not (folder / JOB).is_file():
        if folder.is_dir() and read_state(folder).name == "starting":
            raise InputError(
                f"the run in {folder} is starting, and stores nothing before its first round: "
                "ask its master, at HOST:PORT"
            )
        raise InputError(f"{folder} is neither a run folder nor an address, HOST:PORT")
    run, workers = Run.read(folder), []
    letters = run.letters()
    for name in sorted(run.members.by_name, key=natural_order):
        member = run.members.by_name[name]
        if (letter := letters[member.row]) != "-":
            spell = member.spells[-1] if letter == "X" and member.spells else None
            exclusion = spell and {key: spell[key] for key in ("round", "test", "ratio", "reason")}
            worker = {"name": name, "connected": False, "state": STATES[letter]}
            workers.append(worker | {"exclusion": exclusion, "holdout": {}})
    phase = "finished" if run.result else "unfinished"
    state = blank_status(run.job, phase, len(workers), warnings(run))
    state |= state_in_words(run.state, run.round, run.age, folder)
    state |= {"round": run.round, "metrics": run.latest_metrics(), "workers": workers}
    state["excluded"] = [worker["name"] for worker in workers if worker["exclusion"]]
    state["measured_round"] = run.measured_round
    members = run.members.by_name.items()
    lifted = (name for name, one in members if one.spells and one.spells[-1]["until"] is not None)
    state["readmitted"] = list(lifted)
    state["unusual"] = {name: one.unusual for name, one in members if letters[one.row] == "U"}
    if run.result:
        state |= {key: run.result[key] for key in ("round_ms", "constraints")}
    return state
