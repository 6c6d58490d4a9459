"""The closing summary of a run."""

from collections.abc import Iterator
from typing import Any

from rich.filesize import decimal

from byzmd.cli.console import aligned, departure, excess, labelled, number, speed
from byzmd.common.names import listed, printable
from byzmd.master.page.survey import grid

MOST_REASONS = 20
MOST_SITES = 20
"""A longer table would push the rest off the screen. result.json has every site."""
NEWER = ("intervals", "uncapped", "sites", "privacy", "bytes", "lifted", "unusual", "left")
"""A result that an earlier release stored lacks these."""

Result = dict[str, Any]
Rows = Iterator[tuple[str, str]]


def summary(result: Result) -> str:
    rows = [*(("warning", text) for text in result["warnings"]), ("run folder", result["out"])]
    if "study" in result:
        return "\n".join([*aligned(zip(*grid(result), strict=True)), "", *labelled(rows)])
    result = {key: {} for key in NEWER} | {key: x for key, x in result.items() if x is not None}
    early = " early, after" if result.get("stopped_early") else ""
    if result.get("fit") == "exact":
        early = " an exact fit in"
        rows.append(("coefficients", f"byzmd summary {result.get('out')}"))
    workers = result["workers"] + len(result["left"])
    title = (
        f"Finished{early} {result['rounds']:,} rounds with {workers} workers "
        f"and defense {result['defense']}{speed(result)}."
    )
    rows = [*_metrics(result), *_terms(result), *_workers(result), *rows]
    return "\n".join([title, *_sites(result), *labelled(rows)])


def _metrics(result: Result) -> Rows:
    intervals, positive = result["intervals"], result.get("positive_class")
    for name, value in result["metrics"].items():
        ends = intervals.get(name)
        yield name, number(value) + (f"  (95%: {' to '.join(map(number, ends))})" if ends else "")
    if positive is not None:
        yield "", f"(recall and precision are of the class {printable(str(positive))})"
    if result.get("metrics_source") == "workers":
        used = "fitted" if result.get("ratio") == "hazard" else "held out"
        if intervals or any(site["held_out"] for site in result["sites"].values()):
            yield "", f"(over the rows that the trusted sites {used}, with a cap on any one site)"
        else:
            yield "", "(medians of what the trusted workers report on rows they held out)"
    yield from (("", f"({note})") for note in result.get("metrics_notes", ()))
    yield "no cap", ", ".join(f"{name} {number(x)}" for name, x in result["uncapped"].items())
    if best := result.get("best_round"):
        yield "model", f"that of round {best:,}, the best"


def _terms(result: Result) -> Rows:
    """What the run has kept to, and what it has cost."""
    yield from (("constraint", _constraint(one)) for one in result["constraints"])
    if result["constraints"]:
        yield "feasible", "yes" if result["feasible"] else "NO"
    if "bound" in result:
        yield "bound", f"excess risk ≤ {number(result['bound'])}"
    yield "", result.get("bound_note", "")
    yield "weights", result.get("weighting_note", "")
    if spent := result["privacy"].values():
        epsilon, delta = (max(one[key] for one in spent) for key in ("epsilon", "delta"))
        yield "privacy", f"no site has spent more than ε = {epsilon:.3g}, δ = {delta:.3g}"
    if any((sent := result["bytes"]).values()):
        yield "traffic", f"{decimal(sent['up'])} from the workers, {decimal(sent['down'])} to them"


def _workers(result: Result) -> Rows:
    def first(key: str) -> list[tuple[str, Any]]:
        return list(result[key].items())[:MOST_REASONS]

    yield "attackers", listed(result.get("byzantine", []), MOST_REASONS)
    nobody = "nobody at the end" if result["lifted"] else "nobody"
    yield "excluded", listed(result["excluded"], MOST_REASONS) or nobody
    for name, why in first("exclusions"):
        yield "", f"{name}, since round {why['round']}: {why['reason']}"
    for name, why in first("lifted"):
        times = f", the last of {why['times']} times" if why["times"] > 1 else ""
        spell = f"in round {why['until']}, after its exclusion in round {why['round']}{times}"
        yield "readmitted", f"{name} {spell}: {why['reason']}"
    if result["excluded"] or result["lifted"]:
        yield "", "(an exclusion shows disagreement, not guilt)"
    yield from (("left", departure(name, result)) for name, _ in first("left"))
    yield from (("unusual", f"{name}, not accused: {why}") for name, why in first("unusual"))


def _sites(result: Result) -> list[str]:
    """The table by site. Workers that only stream samples have nothing to put in one."""
    sites, privacy = result["sites"], result["privacy"]
    if not privacy and not any(site["rows"] or site["metrics"] for site in sites.values()):
        return []
    shown = dict(list(sites.items())[:MOST_SITES])
    metrics = dict.fromkeys(name for site in shown.values() for name in site["metrics"])
    scored = "scored" if result.get("ratio") == "hazard" else "held out"
    columns = [
        ["rows", *(site["rows"] and f"{site['rows']:,}" for site in shown.values())],
        ["weight", *(f"{site['weight']:.1%}" for site in shown.values())],
        [scored, *(site["held_out"] and f"{site['held_out']:,}" for site in shown.values())],
        *([name, *(_cell(s["metrics"].get(name)) for s in shown.values())] for name in metrics),
        ["ε", *(_cell(privacy.get(name, {}).get("epsilon")) for name in shown)],
    ]
    filled = ([cell or "-" for cell in cells] for cells in columns if any(cells[1:]))
    lines = aligned([["site", *shown], *filled])
    if len(sites) > len(shown):
        lines.append(f"  and {len(sites) - len(shown):,} more, in result.json")
    return ["", *lines, ""]


def _cell(value: float | None) -> str:
    return "" if value is None else number(value)


def _constraint(one: dict[str, Any]) -> str:
    value = excess(one["value"])
    if one["source"] == "workers" and one["value"] is not None:
        value += " as the workers report"
    verdict = "met" if one["met"] else "NOT met"
    if one["met"] and one["value"] > 0:
        verdict += f" within {one['tolerance']:.2g}"
    return f"{printable(one['name'])}: {verdict}, {value}, λ {number(one['multiplier'])}"
