"""A board as a table for the terminal, Markdown and LaTeX, and the runs as CSV."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict

import polars as pl
from rich import box
from rich.table import Table
from rich.text import Text

from byzmd.common.tables.writing import delimited
from byzmd.gauntlet.grid import Cell
from byzmd.gauntlet.journal import Outcome
from byzmd.gauntlet.scores import Board, Score

Rows = list[list[str]]

SUMMARY_ROWS = 4
_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
_LATEX = {sign: rf"\text{name}{{}}" for sign, name in (_NAMED | {"|": "bar"}).items()}
_LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"} | {"±": r"$\pm$"}


def figure(value: float, digits: int = 3) -> str:
    """`value` to so many significant digits, with a short exponent where it needs one."""
    if value and not 1e-3 <= abs(value) < 10**digits:
        return re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.{digits - 1}e}")
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def score_text(score: Score | None, spread: bool = True) -> str:
    if score is None or score.mean is None:
        return score.status if score else ""
    if spread and score.spread is not None:
        return f"{figure(score.mean)} ± {figure(score.spread, 1)}"
    return figure(score.mean)


def title(board: Board, workers: int) -> str:
    return f"{board.metric}, {board.byzantine} of {workers} workers attacking"


def board_rows(board: Board) -> Rows:
    """A header, a row for each attack, and SUMMARY_ROWS more; a column for each defense."""
    columns = [
        [
            standing.defense,
            *(score_text(standing.scores.get(attack)) for attack in board.attacks),
            score_text(standing.worst),
            "" if standing.worst.status == "n/a" else standing.worst_attack,
            "" if standing.honest_excluded is None else f"{standing.honest_excluded:.3g}",
            str(standing.step),
        ]
        for standing in board.standings
    ]
    labels = ["attack", *board.attacks, "worst case", "worst attack", "honest excluded", "step"]
    return [list(row) for row in zip(labels, *columns, strict=True)]


def terminal(rows: Rows, width: int) -> Iterator[Table]:
    """As many tables as it takes to fit the columns into `width`."""
    widths = [3 + max(map(len, column)) for column in zip(*rows, strict=True)]
    pages: list[list[int]] = [[0]]
    for column in range(1, len(widths)):
        if len(pages[-1]) > 1 and sum(widths[c] for c in [*pages[-1], column]) > width:
            pages.append([0])
        pages[-1].append(column)
    for page in pages:
        table = Table(box=box.HORIZONTALS, show_edge=False)
        table.add_column(rows[0][0], overflow="fold")
        for column in page[1:]:
            table.add_column(Text(rows[0][column]), justify="right", overflow="fold")
        for number, row in enumerate(rows[1:], 2):
            last_attack = number == len(rows) - SUMMARY_ROWS
            table.add_row(*(Text(row[column]) for column in page), end_section=last_attack)
        yield table


def markdown(rows: Rows) -> str:
    header, *body = ([re.sub(r"([\\|*_`<\[$])", r"\\\1", text) for text in row] for row in rows)
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])


def latex(rows: Rows, caption: str) -> str:
    """Needs the packages booktabs and graphicx."""
    escape = str.maketrans(_LATEX)
    header, *body = (" & ".join(text.translate(escape) for text in row) + r" \\" for row in rows)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption.translate(escape)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body[:-SUMMARY_ROWS],
        r"\midrule",
        *body[-SUMMARY_ROWS:],
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def runs_csv(results: Mapping[Cell, Outcome]) -> str:
    """A row for each run, with every metric."""
    metrics = list(dict.fromkeys(name for outcome in results.values() for name in outcome.metrics))
    facts = ["honest_excluded", "attackers_excluded", "seconds", "message"]
    rows = [
        asdict(cell) | {"step": str(cell.step), "status": one.status}
        | {name: one.metrics.get(name) for name in metrics}
        | {name: getattr(one, name) for name in facts}
        for cell, one in results.items()
    ]  # fmt: skip
    return delimited(pl.DataFrame(rows, infer_schema_length=None))
