"""The closing summary of a run."""

from collections.abc import Iterator
from typing import Any

from rich.filesize import decimal

from byzmd.cli.console import aligned, constraint, departure, labelled, number, speed
from byzmd.common import Record, listed
from byzmd.master.page.tables import by_site, grid, metric_notes, most_spent

MOST_REASONS = 20
MOST_SITES = 20
"""A longer table would push the rest off the screen. result.json has every site."""
NEWER = ("intervals", "bytes", "lifted", "unusual", "left")
"""A result that an earlier release stored lacks these."""

Rows = Iterator[tuple[str, str]]


def summary(result: Record) -> str:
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


def _metrics(result: Record) -> Rows:
    for name, value in result["metrics"].items():
        ends = result["intervals"].get(name)
        yield name, number(value) + (f"  (95%: {' to '.join(map(number, ends))})" if ends else "")
    yield from (("", note) for note in metric_notes(result))


def _terms(result: Record) -> Rows:
    """What the run has kept to, and what it has cost."""
    yield from (("constraint", _constraint(one)) for one in result["constraints"])
    if result["constraints"]:
        yield "feasible", "yes" if result["feasible"] else "NO"
    yield "weights", result.get("weighting_note", "")
    if spent := most_spent(result):
        yield "privacy", "no site has spent over ε = {epsilon:.3g}, δ = {delta:.3g}".format(**spent)
    if any((sent := result["bytes"]).values()):
        yield "traffic", f"{decimal(sent['up'])} from the workers, {decimal(sent['down'])} to them"


def _workers(result: Record) -> Rows:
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


def _sites(result: Record) -> list[str]:
    table = by_site(result)
    lines = aligned(zip(*table[: MOST_SITES + 1], strict=True))
    if len(table) > len(lines):
        lines.append(f"  and {len(table) - len(lines):,} more, in result.json")
    return ["", *lines, ""] if lines else []


def _constraint(one: Record) -> str:
    verdict = "met" if one["met"] else "NOT met"
    if one["met"] and one["value"] > 0:
        verdict += f" within {one['tolerance']:.2g}"
    return constraint(one, f"{verdict}, ", " as the workers report" * (one["source"] == "workers"))
