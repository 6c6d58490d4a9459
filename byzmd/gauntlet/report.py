"""Writes a finished gauntlet's folder."""

import json
import platform
from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl

from byzmd.common import VERSION, Record
from byzmd.common.files import replace_text, writing
from byzmd.common.tables.writing import delimited
from byzmd.gauntlet import heatmap, tables
from byzmd.gauntlet.grid import Grid
from byzmd.gauntlet.scores import Metric, Results, choose_metric, make_board

FORMAT = 1
VERSIONS = {"byzmd": VERSION, "numpy": np.__version__, "python": platform.python_version()}
VARIED = ("defense", "attack", "byzantine", "step", "seed", "average", "resume")


def write_report(
    folder: Path, grid: Grid, results: Results, wanted: str | None
) -> tuple[Record, list[tuple[str, tables.Rows]], str]:
    """Returns what summary.json holds, each table with its title, and the note below them."""
    finished = next((outcome for outcome in results.values() if outcome.status == "ok"), None)
    metric = choose_metric(wanted, finished.metrics) if finished else Metric("score", False)
    boards = [make_board(results, count, metric) for count in grid.counts]
    job, seeds = grid.job(next(iter(results))), len(grid.seeds)
    versions = ", ".join(f"{name} {version}" for name, version in VERSIONS.items())
    note = f"{'One seed' if seeds == 1 else f'Mean of {seeds} seeds'}; {versions}."
    pages = [(tables.title(board, job.workers), tables.board_rows(board)) for board in boards]
    summary = {
        "format": FORMAT,
        "versions": VERSIONS,
        "job": {key: value for key, value in job.settings().items() if key not in VARIED},
        "boards": [asdict(board) for board in boards],
    }
    legend = f"{note} ± is the standard deviation over seeds."
    files = {
        "results.csv": _runs_csv(results),
        "table.md": "".join(f"## {title}\n\n{tables.markdown(rows)}\n" for title, rows in pages)
        + f"{legend}\n",
        "table.tex": "\n".join(tables.latex(rows, f"{title}. {legend}") for title, rows in pages),
        "summary.json": json.dumps(summary, indent=1) + "\n",
    }
    for name, text in files.items():
        replace_text(folder / name, text)
    with writing(folder / "heatmap.png"):
        heatmap.draw(boards, job.workers, note, folder / "heatmap.png")
    return summary, pages, note


def _runs_csv(results: Results) -> str:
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
