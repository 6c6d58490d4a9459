"""Writes a finished gauntlet's folder."""

import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from byzmd.common import VERSION, Record
from byzmd.common.files import replace_text, writing
from byzmd.common.job import Job
from byzmd.gauntlet import heatmap, tables
from byzmd.gauntlet.grid import Cell
from byzmd.gauntlet.journal import Outcome
from byzmd.gauntlet.scores import Board

FORMAT = 1
VERSIONS = {"byzmd": VERSION, "numpy": np.__version__, "python": platform.python_version()}
VARIED = ("defense", "attack", "byzantine", "step", "seed", "average", "resume")


def footnote(results: Mapping[Cell, Outcome]) -> str:
    seeds = len({cell.seed for cell in results})
    versions = ", ".join(f"{name} {version}" for name, version in VERSIONS.items())
    return f"{'One seed' if seeds == 1 else f'Mean of {seeds} seeds'}; {versions}."


def write_report(
    folder: Path, job: Job, results: Mapping[Cell, Outcome], boards: Sequence[Board]
) -> Record:
    """Write the tables and the heat map, and return what summary.json holds."""
    note = footnote(results)
    pages = [(tables.title(board, job.workers), tables.board_rows(board)) for board in boards]
    summary = {
        "format": FORMAT,
        "versions": VERSIONS,
        "job": {key: value for key, value in job.settings().items() if key not in VARIED},
        "boards": [_board_summary(board) for board in boards],
    }
    legend = f"{note} ± is the standard deviation over seeds."
    files = {
        "results.csv": tables.runs_csv(results),
        "table.md": "".join(f"## {title}\n\n{tables.markdown(rows)}\n" for title, rows in pages)
        + f"{legend}\n",
        "table.tex": "\n".join(tables.latex(rows, f"{title}. {legend}") for title, rows in pages),
        "summary.json": json.dumps(summary, indent=1) + "\n",
    }
    for name, text in files.items():
        replace_text(folder / name, text)
    with writing(folder / "heatmap.png"):
        heatmap.draw(boards, job.workers, note, folder / "heatmap.png")
    return summary


def _board_summary(board: Board) -> Record:
    defenses = {
        one.defense: {"step": one.step, "worst_attack": one.worst_attack}
        | {"worst": asdict(one.worst), "honest_excluded": one.honest_excluded}
        | {"attacks": {attack: asdict(score) for attack, score in one.scores.items()}}
        for one in board.standings
    }
    return {"byzantine": board.byzantine, "metric": asdict(board.metric), "defenses": defenses}
