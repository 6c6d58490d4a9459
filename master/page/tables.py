"""A result's tables and the notes on its metrics, as both the terminal and the page show them."""

from collections import defaultdict
from collections.abc import Iterator

from byzmd.common import Record, printable


def by_site(result: Record, budget: float | None = None) -> list[list[str]]:
    """A heading, and a line for each site. Workers that only stream samples have no such table."""
    sites, privacy = result.get("sites") or {}, result.get("privacy") or {}
    doubts = result.get("doubts", {})
    if not (privacy or doubts or any(site["rows"] or site["metrics"] for site in sites.values())):
        return []
    metrics = dict.fromkeys(name for site in sites.values() for name in site["metrics"])
    scored = "scored" if result.get("ratio") == "hazard" else "held out"
    spent = [privacy.get(name, {}).get("epsilon") for name in sites]
    columns = [
        ("rows", "{:,}", [site["rows"] or None for site in sites.values()]),
        ("weight", "{:.1%}", [site["weight"] for site in sites.values()]),
        (scored, "{:,}", [site["held_out"] or None for site in sites.values()]),
        *((name, "{:.3g}", [x["metrics"].get(name) for x in sites.values()]) for name in metrics),
        ("doubt", "{:.2f}", [doubts.get(name) for name in sites]),
        ("ε", "{:.3g}" + (f" of {budget:.3g}" if budget else ""), spent),
    ]
    filled = (
        [title, *("-" if value is None else form.format(value) for value in values)]
        for title, form, values in columns
        if any(value is not None for value in values)
    )
    return [list(line) for line in zip(["site", *sites], *filled, strict=True)]


def most_spent(result: Record) -> Record | None:
    """The highest `epsilon` and `delta` of any site."""
    spent = (result.get("privacy") or {}).values()
    return {key: max(one[key] for one in spent) for key in ("epsilon", "delta")} if spent else None


def metric_notes(result: Record) -> Iterator[str]:
    """Of a result or of a sample of evidence. Those of an earlier release lack most keys."""
    if result.get("metrics_source", result.get("source")) == "workers":
        used = "fitted" if result.get("ratio") == "hazard" else "held out"
        if result.get("intervals") or any(x["held_out"] for x in result.get("sites", {}).values()):
            yield f"These are over the rows that the trusted sites {used}, with a cap on any one."
        else:
            yield "These are medians of what the trusted workers report on rows they held out."
    if uncapped := result.get("uncapped"):
        figures = (f"{name} {value:.4g}" for name, value in uncapped.items() if value is not None)
        yield f"With no cap: {', '.join(figures)}."
    if (positive := result.get("positive_class")) is not None:
        yield f"Recall and precision are of the class {printable(str(positive))}."
    if "calibration" in result.get("metrics", {}):
        yield "Calibration is an error: lower is better."
    if best := result.get("best_round"):
        yield f"The model is that of round {best:,}, the best."
    if (bound := result.get("bound")) is not None:
        yield f"Under the theorem's assumptions, the returned model's excess risk ≤ {bound:.4g}."
    notes = *result.get("metrics_notes", ()), result.get("bound_note")
    yield from (f"Note: {note}." for note in notes if note)


def grid(result: Record) -> list[list[str]]:
    """Of a study: a heading, and a line for each figure, over all rows, by group and by site."""
    lines: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for row in result["table"]:
        place = row.get("group", "(all)")
        place = row["site"] if place == "(all)" else f"{result['target']} = {place}"
        for label, text in _texts(row).items():
            lines[row.get("column", ""), label][place] = text
    places = [*dict.fromkeys(place for line in lines.values() for place in line)]
    places.sort(key=lambda place: place in result["sites"])
    body = ([label, *(line.get(x, "-") for x in places)] for (_, label), line in lines.items())
    return [["", *places], *body]


def _texts(row: Record) -> dict[str, str]:
    if "metric" in row:
        return {"rows": f"{row['rows']:,}", row["metric"]: with_interval(row)}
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


def with_interval(row: Record) -> str:
    ends = "" if row["low"] is None else " ({low:.3g} to {high:.3g})".format_map(row)
    return f"{row['value']:.4g}{ends}"
