"""A result in words: the summary that closes a run, and `byzmd summary` for an exact fit."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from byzmd.cli.console import aligned, constraint, departure, labelled, number, speed
from byzmd.cli.options import argument
from byzmd.common import InputError, Record, listed, printable, visible
from byzmd.master.page.tables import by_site, grid, metric_notes, most_spent
from byzmd.master.record.folder import RESULT, read_result

MOST_REASONS = 20
MOST_SITES = 20
"""A longer table would push the rest off the screen. result.json has every site."""
NEWER = ("intervals", "bytes", "lifted", "unusual", "left")
"""A result that an earlier release stored lacks these."""

Rows = Iterator[tuple[str, str]]


def closing_summary(result: Record) -> str:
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
    rows = [*_outcome(result), *_workers(result), *rows]
    return "\n".join([title, *_sites(result), *labelled(rows)])


def _outcome(result: Record) -> Rows:
    """How the model does, what the run has kept to, and what it has cost."""
    for name, value in result["metrics"].items():
        ends = result["intervals"].get(name)
        yield name, number(value) + (f"  (95%: {' to '.join(map(number, ends))})" if ends else "")
    yield from (("", note) for note in metric_notes(result))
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


def summary(folder: Path = argument("DIR", "A finished run's folder.")) -> None:
    """Print an exact fit's coefficients, their intervals, and the sites that each rests on."""
    if (result := read_result(folder)) is None:
        raise InputError(f"{folder} holds no finished run, since it has no {RESULT}")
    if not (table := result.get("coefficients")):
        raise InputError(
            f"{folder} is no exact fit, so it has no table; train linear or logistic with "
            "--fit exact. byzmd.load(DIR).coefficients has the weights of any table's model"
        )
    for label in dict.fromkeys(row["class"] for row in table):
        odds = label and f"Log-{result['ratio']} of {label} against {result['reference_class']}"
        print(visible(odds or "Coefficients"), "for one unit of each column, with 95% intervals:")
        rows = [row for row in table if row["class"] == label]
        print("", *_lines(rows, result["ratio"]), "", sep="\n")
    print(*labelled(_notes(result)), sep="\n")


def _lines(rows: list[Record], ratio: str | None) -> list[str]:
    ratios = [f"{ratio} ratio", "95% interval"] * bool(ratio)
    cells = [["", "estimate", "se", "95% interval", "p", *ratios], *map(_cells, rows)]
    remarks = ["rests on", *(row["note"] or listed(row["rests_on"], 20) for row in rows)]
    lines = aligned(zip(*cells, strict=True))
    return [f"{line}  {visible(remark)}" for line, remark in zip(lines, remarks, strict=True)]


def _cells(row: Record) -> list[str]:
    def text(*keys: str, odds: bool = False) -> str:
        if row[keys[0]] is None:
            return "-"
        values = (math.exp(min(row[key], 700)) if odds else row[key] for key in keys)
        return " to ".join(f"{value:.3g}" if odds else number(value) for value in values)

    name = row["name"] + (f" (against {row['reference']})" if row["reference"] else "")
    p = "-" if row["p"] is None else "<0.0001" if row["p"] < 1e-4 else f"{row['p']:.2g}"
    ratios = [text("estimate", odds=True), text("low", "high", odds=True)] * bool(row["class"])
    return [printable(name, 80), text("estimate"), text("se"), text("low", "high"), p, *ratios]


def _notes(result: Record) -> list[tuple[str, str]]:
    rows, sites = result["rows_fitted"], len(result["shares"])
    filled, unseen = _listed(result["filled"]), result["left_out"].items()
    notes = [
        ("fit", f"{rows:,} rows of {sites} sites, in {result['rounds']} rounds"),
        ("rests on", "a site without which the interval would include zero, or the estimate"),
        ("", "would move by over two standard errors"),
        *(("left out", f"{name}, under the others' model: {_listed(x)}") for name, x in unseen),
        *(("survival", _median(**curve)) for curve in result["survival"]),
        ("empty cells", filled and f"count as {filled}"),
        *(("excluded", f"{name}: {why['reason']}") for name, why in result["exclusions"].items()),
        *(("unusual", f"{name}: {why}") for name, why in result["unusual"].items()),
        *(("warning", warning) for warning in result["warnings"]),
    ]
    return [(label, visible(text)) for label, text in notes if text]


def _listed(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {number(value)}" for name, value in values.items())


def _median(name: str, times: list[float], at_risk: list[float], survival: list[float]) -> str:
    past = (f"{time:g}" for time, left in zip(times, survival, strict=True) if left <= 0.5)
    median = next(past, "not reached")
    return f"{name}: {at_risk[0]:,.0f} rows, median {median}, {survival[-1]:.0%} at {times[-1]:g}"
