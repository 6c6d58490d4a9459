"""`byzmd status`."""

import json
from pathlib import Path

from byzmd.cli.console import constraint, departure, labelled, number, speed
from byzmd.cli.credentials import find_operator
from byzmd.cli.options import CLUSTER, INSECURE, argument, switch
from byzmd.common import Record, listed, printable


def status(
    where: str | None = argument("[HOST:PORT | DIR]", "A run folder, or by default your master."),
    cluster: Path | None = CLUSTER,
    insecure: bool = INSECURE,
    as_json: bool = switch("--json", "Print one JSON object."),
) -> None:
    """Show a run's state, its round, its metrics and each worker's state."""
    if where is not None and (":" not in where or Path(where).is_dir()):
        from byzmd.master.status import stored_status

        state = stored_status(Path(where))
    else:
        state = find_operator(where, cluster, insecure).status()
    print(json.dumps(state) if as_json else describe(state))


def describe(state: Record) -> str:
    workers = state["workers"]
    tolerance = "" if state["tolerance"] is None else f", tolerating {state['tolerance']}"
    rows = [(name, number(value)) for name, value in state["metrics"].items()]
    rows += [("constraint", constraint(one)) for one in state["constraints"]]
    rows.append(("defense", state["defense"] + tolerance))
    rows.append(("seats", f"{len(workers)} of {state['seats']} taken"))
    if state["state"] == "starting":
        rows.append(("joined", f"{len(state['joined'])} of {state['wanted']} workers"))
    rows += [("missing", listed(state["missing"], 40))] * bool(state["missing"])
    rows += [("left", departure(name, state)) for name in state["left"]]
    rows += [("unusual", f"{name}: {why}") for name, why in state["unusual"].items()]
    rows += [("warning", warning) for warning in state["warnings"]]
    done = f"round {state['round']:,} of {state['rounds']:,}"
    cause = state["cause"] and f"The cause: {state['cause']}."
    lines = [
        f"{state['state'].capitalize()}: {done}{speed(state)}",
        *filter(None, (state["headline"], cause, state["advice"])),
        *labelled(rows),
        "",
        *labelled([(worker["name"], _worker(worker)) for worker in workers]),
    ]
    return "\n".join(printable(line, 1000) for line in lines).rstrip()


def _worker(worker: Record) -> str:
    if exclusion := worker["exclusion"]:
        return f"{worker['state']} since round {exclusion['round']}: {exclusion['reason']}"
    held = "".join(f"  {name} {number(value)}" for name, value in worker["holdout"].items())
    return f"{worker['state']:<8}{held}".rstrip()
