"""What `describe` and `validate` have found, laid out for the terminal and for the report."""

from collections import defaultdict
from html import escape
from typing import Any

Record = dict[str, Any]
_STYLE = (
    "body{font:15px system-ui;margin:2em}table{border-collapse:collapse}svg{width:26em}"
    "td{padding:.2em .7em;text-align:right;white-space:pre}td:first-child{text-align:left}"
    "tr:first-child{font-weight:600;border-bottom:1px solid}"
)


def grid(result: Record) -> list[list[str]]:
    """A heading, and a line for each figure. The columns are all rows, the groups and the sites."""
    lines: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for row in result["table"]:
        place = row.get("group", "(all)")
        place = row["site"] if place == "(all)" else f"{result['target']} = {place}"
        for label, text in (_described if "column" in row else _scored)(row).items():
            lines[row.get("column", ""), label][place] = text
    places = [*dict.fromkeys(place for line in lines.values() for place in line)]
    places.sort(key=lambda place: place in result["sites"])
    body = ([label, *(line.get(x, "-") for x in places)] for (_, label), line in lines.items())
    return [["", *places], *body]


def _described(row: Record) -> dict[str, str]:
    if row["level"] is not None:
        count = f"{row['at_least']:,}" + f"–{row['at_most']:,}" * (row["count"] is None)
        share = "" if row["percent"] is None else f" ({row['percent']:.1f}%)"
        return {f"  {row['level']}": count + share}
    texts = {f"{row['column']}: n (missing)": f"{row['count']:,} ({row['missing']:,})"}
    if row["withheld"]:
        texts["  sites that withhold figures"] = str(row["withheld"])
    if "median" in row:
        texts["  mean (SD)"] = "{mean:.4g} ({sd:.4g})".format_map(row)
        texts["  median (quartiles)"] = "{median:.4g} ({q1:.4g}, {q3:.4g})".format_map(row)
    return texts


def _scored(row: Record) -> dict[str, str]:
    return {"rows": f"{row['rows']:,}", row["metric"]: with_interval(row)}


def with_interval(row: Record) -> str:
    ends = "" if row["low"] is None else " ({low:.3g} to {high:.3g})".format_map(row)
    return f"{row['value']:.4g}{ends}"


def survey_report(result: Record) -> str:
    """A page with no script."""
    rows = ("".join(f"<td>{escape(cell)}" for cell in line) for line in grid(result))
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>byzmd {result["study"]}'
        f"</title><style>{_STYLE}</style><table><tr>{'<tr>'.join(rows)}</table>"
        + "".join(f"<p>{escape(warning)}" for warning in result["warnings"])
        + (_calibration(result["curve"]) if result.get("curve") else "")
    )


def _calibration(curve: list[Record]) -> str:
    ends = [point[key] for point in curve for key in ("predicted", "low", "high")]
    low, width = min(ends), max(ends) - min(ends) or 1
    marks = '<path d="M0 0L100-100M0-100V0H100" fill="none" stroke="#999" stroke-width=".3"/>'
    for point in curve:
        x, y, top, end = (
            100 * (point[key] - low) / width for key in ("predicted", "observed", "low", "high")
        )
        marks += f'<circle cx="{x}" cy="{-y}" r="1.2"/>'
        marks += f'<path d="M{x} {-top}V{-end}" stroke="#000" stroke-width=".4"/>'
    for at in range(0, 101, 25):
        tick = f"{low + width * at / 100:.3g}"
        marks += f'<text x="{at}" y="6">{tick}</text><text x="-8" y="{1 - at}">{tick}</text>'
    return (
        '<h2>Calibration</h2><svg viewBox="-22 -105 132 120" font-size="4" text-anchor="middle">'
        f'{marks}<text x="50" y="13">predicted</text>'
        '<text transform="rotate(-90)" x="50" y="-18">observed, with 95% interval</text></svg>'
    )
