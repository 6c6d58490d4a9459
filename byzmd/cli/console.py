"""Standard error: the log, and a run's progress as a bar, as plain lines or as JSON."""

import json
import logging
import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from byzmd.common import Record, listed, log, printable, visible

if TYPE_CHECKING:
    from rich.progress import Progress

LINE_PERIOD = 2.0
"""Seconds between lines of progress, where there is no terminal."""


def start_logging(as_json: bool = False) -> None:
    kind = JsonLines if as_json else Terminal if sys.stderr.isatty() else PlainLines
    log.handlers, log.propagate = [kind()], False
    log.setLevel(logging.DEBUG)


class PlainLines(logging.Handler):
    """Records at DEBUG level carry a `count` of what is done, and for a run its `progress`."""

    _next_line = 0.0
    _measured: int | None = None
    """The round of the metrics that were last printed."""

    def emit(self, record: logging.LogRecord) -> None:
        if count := getattr(record, "count", None):
            self.show_progress(record, *count)
        elif record.levelno > logging.DEBUG:
            self.show(record, visible(record.getMessage()))

    def show_progress(self, record: logging.LogRecord, done: int, total: int) -> None:
        if time.monotonic() < self._next_line and done < total:
            return
        self._next_line, line = time.monotonic() + LINE_PERIOD, f"{done} of {total} {record.msg}"
        if run := getattr(record, "progress", None):
            fresh, self._measured = run["measured_round"] != self._measured, run["measured_round"]
            line = f"round {done:,}/{total:,}  {_describe(run, fresh)}".rstrip()
        self.show(record, line)

    def show(self, record: logging.LogRecord, message: str) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        print(f"{level}{message}\n", end="", file=sys.stderr, flush=True)


class JsonLines(PlainLines):
    def show(self, record: logging.LogRecord, message: str) -> None:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": logging.getLevelName(max(record.levelno, logging.INFO)).lower(),
            **getattr(record, "fields", {}),
            **getattr(record, "progress", {}),
            "message": message,
        }
        print(json.dumps(line), file=sys.stderr, flush=True)


class Terminal(PlainLines):
    """While the bar is up, Rich moves whatever is printed to standard error above it."""

    _bar: "Progress | None" = None

    def show_progress(self, record: logging.LogRecord, done: int, total: int) -> None:
        bar = self._bar = self._bar or _start_bar()
        text = _describe(record.progress, True) if hasattr(record, "progress") else record.msg
        bar.update(bar.task_ids[0], completed=done, total=total, description=text)
        if done == total:
            self.close()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None


def _start_bar() -> "Progress":
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    bar = progress.Progress(
        progress.BarColumn(bar_width=16),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False, table_column=Column(ratio=1)),
        console=Console(stderr=True),
        expand=True,
        redirect_stdout=False,
        refresh_per_second=5,
    )
    bar.add_task("")
    bar.start()
    return bar


def _describe(progress: Record, with_metrics: bool) -> str:
    metrics = progress["metrics"].items() if with_metrics else ()
    parts = [f"{name} {number(value)}" for name, value in metrics]
    if parts and progress["measured_round"] < progress["round"]:
        parts.append(f"(of round {progress['measured_round']:,})")
    if constraints := sorted(progress["constraints"], key=lambda one: not one["multiplier"]):
        parts.append(listed([constraint(one) for one in constraints]))
    named = [key for key in ("excluded", "readmitted") if progress[key]]
    return "  ".join(parts + [f"{key}: {listed(progress[key], 4)}" for key in named])


def constraint(one: Record, verdict: str = "", source: str = "") -> str:
    value = "no value" if one["value"] is None else f"excess {number(one['value'])}{source}"
    return f"{printable(one['name'])}: {verdict}{value}, λ {number(one['multiplier'])}"


def number(value: float | None) -> str:
    return "not finite" if value is None else f"{value:.4g}"


def departure(name: str, run: Record) -> str:
    return f"{name} in round {run['left'][name]:,}" + ", while excluded" * (name in run["excluded"])


def speed(run: Record) -> str:
    return f", {run['round_ms']:.3g} ms a round" if run.get("round_ms") else ""


def aligned(columns: Iterable[Sequence[str]]) -> list[str]:
    """The lines of a table, with its first column to the left and the others to the right."""
    padded = [
        [cell.rjust(width) if at else cell.ljust(width) for cell in cells]
        for at, cells in enumerate([*map(visible, cells)] for cells in columns)
        for width in [max(map(len, cells))]
    ]
    return ["  " + "  ".join(cells) for cells in zip(*padded, strict=True)]


def paged(rows: list[list[str]]) -> list[str]:
    """As many tables as it takes to fit the terminal, each with the first column."""
    labels, first, *rest = zip(*rows, strict=True)
    pages = [[labels, first]]
    for column in rest:
        if len(aligned([*pages[-1], column])[0]) > shutil.get_terminal_size().columns:
            pages.append([labels])
        pages[-1].append(column)
    return ["\n".join(aligned(page)) for page in pages]


def labelled(rows: list[tuple[str, str]]) -> list[str]:
    """A row without a text is left out."""
    width = max((len(label) for label, text in rows if text), default=0)
    return [f"  {label:<{width}}  {text}" for label, text in rows if text]
