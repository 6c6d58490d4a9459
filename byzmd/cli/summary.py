"""The closing summary of a run. A result that an earlier release stored lacks the newer keys."""

from typing import Any

from rich.filesize import decimal

from byzmd.cli.console import aligned, departure, excess, labelled, number, speed
from byzmd.common.names import listed, printable
from byzmd.master.page.survey import grid

MOST_REASONS = 20
MOST_SITES = 20
"""A longer table would push the rest off the screen. result.json has every site."""

Result = dict[str, Any]
Rows = list[tuple[str, str]]


def summary(result: Result) -> str:
    rows = [*(("warning", text) for text in result["warnings"]), ("run folder", result["out"])]
    if "study" in result:
        return "\n".join([*aligned(zip(*grid(result), strict=True)), "", *labelled(rows)])
    rows = [*_metrics(result), *_guarantees(result), *_costs(result), *_workers(result), *rows]
    early = " early, after" if result.get("stopped_early") else ""
    if result.get("fit") == "exact":
        early = " an exact fit in"
        rows.append(("coefficients", f"byzmd summary {result['out']}"))
    workers = result["workers"] + len(result.get("left", ()))
    title = (
        f"Finished{early} {result['rounds']:,} rounds with {workers} workers "
        f"and defense {result['defense']}{speed(result)}."
    )
    return "\n".join([title, *_sites(result), *labelled(rows)])


def _metrics(result: Result) -> Rows:
    intervals, rows = result.get("intervals") or {}, []
    for name, value in result["metrics"].items():
        ends = intervals.get(name)
        interval = f"  (95%: {number(ends[0])} to {number(ends[1])})" if ends else ""
        rows.append((name, number(value) + interval))
    if (positive := result.get("positive_class")) is not None:
        rows.append(("", f"(recall and precision are of the class {printable(str(positive))})"))
    if result["metrics_source"] == "workers":
        pooled = intervals or any(site["held_out"] for site in (result.get("sites") or {}).values())
        used = "fitted" if result.get("ratio") == "hazard" else "held out"
        how = (
            f"over the rows that the trusted sites {used}, with a cap on any one site"
            if pooled
            else "medians of what the trusted workers report on rows they held out"
        )
        rows.append(("", f"({how})"))
    rows += [("", f"({note})") for note in result.get("metrics_notes", ())]
    if uncapped := result.get("uncapped"):
        rows.append(("no cap", ", ".join(f"{name} {number(x)}" for name, x in uncapped.items())))
    if best := result.get("best_round"):
        rows.append(("model", f"that of round {best:,}, the best"))
    return rows


def _guarantees(result: Result) -> Rows:
    rows = [("constraint", _constraint(one)) for one in result["constraints"]]
    if result["constraints"]:
        rows.append(("feasible", "yes" if result["feasible"] else "NO"))
    if result["bound"] is not None:
        rows.append(("bound", f"excess risk ≤ {number(result['bound'])}"))
    if result["bound_note"]:
        rows.append(("", result["bound_note"]))
    return rows


def _costs(result: Result) -> Rows:
    rows = []
    if note := result.get("weighting_note"):
        rows.append(("weights", note))
    if spent := (result.get("privacy") or {}).values():
        epsilon, delta = (max(one[key] for one in spent) for key in ("epsilon", "delta"))
        rows.append(("privacy", f"no site has spent more than ε = {epsilon:.3g}, δ = {delta:.3g}"))
    if (sent := result.get("bytes")) and any(sent.values()):
        up, down = decimal(sent["up"]), decimal(sent["down"])
        rows.append(("traffic", f"{up} from the workers, {down} to them"))
    return rows


def _workers(result: Result) -> Rows:
    rows = []
    if result.get("byzantine"):
        rows.append(("attackers", listed(result["byzantine"], MOST_REASONS)))
    lifted = list(result.get("lifted", {}).items())[:MOST_REASONS]
    nobody = "nobody at the end" if lifted else "nobody"
    rows.append(("excluded", listed(result["excluded"], MOST_REASONS) or nobody))
    rows += [
        ("", f"{name}, since round {why['round']}: {why['reason']}")
        for name, why in list(result["exclusions"].items())[:MOST_REASONS]
    ]
    for name, why in lifted:
        times = f", the last of {why['times']} times" if why["times"] > 1 else ""
        spell = f"in round {why['until']}, after its exclusion in round {why['round']}{times}"
        rows.append(("readmitted", f"{name} {spell}: {why['reason']}"))
    if result["excluded"] or lifted:
        rows.append(("", "(an exclusion shows disagreement, not guilt)"))
    rows += [("left", departure(name, result)) for name in [*result.get("left", ())][:MOST_REASONS]]
    unusual = list(result.get("unusual", {}).items())[:MOST_REASONS]
    return rows + [("unusual", f"{name}, not accused: {why}") for name, why in unusual]


def _sites(result: Result) -> list[str]:
    """The table by site. Workers that only stream samples have nothing to put in one."""
    sites, privacy = result.get("sites") or {}, result.get("privacy") or {}
    if not privacy and not any(site["rows"] or site["metrics"] for site in sites.values()):
        return []
    shown = dict(list(sites.items())[:MOST_SITES])
    metrics = dict.fromkeys(name for site in shown.values() for name in site["metrics"])
    columns = [
        ["rows", *(site["rows"] and f"{site['rows']:,}" for site in shown.values())],
        ["weight", *(f"{site['weight']:.1%}" for site in shown.values())],
        ["held out", *(site["held_out"] and f"{site['held_out']:,}" for site in shown.values())],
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
