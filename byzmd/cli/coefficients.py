"""`byzmd summary`: the table of an exact fit."""

import math
from pathlib import Path

from byzmd.cli.console import aligned, labelled, number
from byzmd.cli.options import argument
from byzmd.common import InputError, Record, listed, printable, visible


def summary(folder: Path = argument("DIR", "A finished run's folder.")) -> None:
    """Print an exact fit's coefficients, their intervals, and the sites that each rests on."""
    from byzmd.master.record.folder import RESULT, read_result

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
