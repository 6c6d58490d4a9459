"""What `describe` and `validate` have found, laid out for the terminal and for the report."""

from collections import defaultdict

from byzmd.master.page.tail import Record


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
