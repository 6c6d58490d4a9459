"""The closing summary of a run."""

import json
from typing import Any

from byzmd.cli.console import excess, number
from byzmd.common.names import listed, printable

MOST_REASONS = 20


def print_result(result: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(result) if as_json else summary(result), flush=True)


def summary(result: dict[str, Any]) -> str:
    speed = f", {result['round_ms']:.3g} ms a round" if result["round_ms"] else ""
    rows = [(name, number(value)) for name, value in result["metrics"].items()]
    if result["metrics_source"] == "workers":
        rows.append(("", "(medians of what the trusted workers report on rows they held out)"))
    rows += [("constraint", _constraint(one)) for one in result["constraints"]]
    if result["constraints"]:
        rows.append(("feasible", "yes" if result["feasible"] else "NO"))
    if result["bound"] is not None:
        rows.append(("bound", f"excess risk ≤ {number(result['bound'])}"))
    if result["bound_note"]:
        rows.append(("", result["bound_note"]))
    if result.get("byzantine"):
        rows.append(("attackers", listed(result["byzantine"], MOST_REASONS)))
    rows.append(("excluded", listed(result["excluded"], MOST_REASONS) or "nobody"))
    rows += [
        ("", f"{name}, since round {why['round']}: {why['reason']}")
        for name, why in list(result["exclusions"].items())[:MOST_REASONS]
    ]
    if result["excluded"]:
        rows.append(("", "(an exclusion shows disagreement, not guilt)"))
    unusual = list(result.get("unusual", {}).items())[:MOST_REASONS]
    rows += [("unusual", f"{name}, not accused: {why}") for name, why in unusual]
    rows += [("warning", warning) for warning in result["warnings"]]
    rows.append(("run folder", result["out"]))
    width = max(len(label) for label, _ in rows)
    title = (
        f"Finished {result['rounds']:,} rounds with {result['workers']} workers "
        f"and defense {result['defense']}{speed}."
    )
    return "\n".join([title, *(f"  {label:<{width}}  {text}" for label, text in rows)])


def _constraint(one: dict[str, Any]) -> str:
    value = excess(one["value"])
    if one["source"] == "workers" and one["value"] is not None:
        value += " as the workers report"
    verdict = "met" if one["met"] else "NOT met"
    if one["met"] and one["value"] > 0:
        verdict += f" within {one['tolerance']:.2g}"
    return f"{printable(one['name'])}: {verdict}, {value}, λ {number(one['multiplier'])}"
