"""A board as a table, and that table in Markdown and LaTeX."""

import re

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


def score_text(score: Score, spread: bool = True) -> str:
    if score.mean is None:
        return score.status
    if spread and score.spread is not None:
        return f"{figure(score.mean)} ± {figure(score.spread, 1)}"
    return figure(score.mean)


def title(board: Board, workers: int) -> str:
    metric = f"{board.metric.name} ({'higher' if board.metric.maximize else 'lower'} is better)"
    return f"{metric}, {board.byzantine} of {workers} workers attacking"


def board_rows(board: Board, spread: bool = True) -> Rows:
    """A header, a row for each attack, and SUMMARY_ROWS more; a column for each defense."""
    columns = [
        {"attack": defense}
        | {attack: score_text(score, spread) for attack, score in one.attacks.items()}
        | {
            "worst case": score_text(one.worst, spread),
            "worst attack": "" if one.worst.status == "n/a" else one.worst_attack,
            "honest excluded": "" if one.honest_excluded is None else f"{one.honest_excluded:.3g}",
            "step": str(one.step),
        }
        for defense, one in board.defenses.items()
    ]
    return [[label, *(column[label] for column in columns)] for label in columns[0]]


def markdown(rows: Rows) -> str:
    header, *body = ([re.sub(r"([\\|*_`<\[$])", r"\\\1", text) for text in row] for row in rows)
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])


def latex(rows: Rows, caption: str) -> str:
    """Needs the packages booktabs and graphicx."""
    escape = str.maketrans(_LATEX)
    header, *body = (" & ".join(text.translate(escape) for text in row) + r" \\" for row in rows)
    lines = [
        r"\begin{table}\centering",
        rf"\caption{{{caption.translate(escape)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
    ]
    body.insert(-SUMMARY_ROWS, r"\midrule")
    lines += [r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}}", r"\end{table}", ""])
