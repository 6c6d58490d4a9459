"""`byzmd gauntlet`."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from json import dumps
from typing import Annotated, Any

from byzmd.cli.console import LINE_PERIOD
from byzmd.cli.job_flags import job_command
from byzmd.cli.options import Json, option


def _option(metavar: str, text: str, *names: str, **limits: Any) -> Any:
    return option(metavar, text, "Gauntlet", *names, **limits)


# fmt: off
Defenses = Annotated[str | None, _option(
    "A,B", "Names or FILE.py:NAME, with any settings; by default all.", "--defenses", "--defense")]
Attacks = Annotated[str | None, _option(
    "X,Y", "Names, FILE.py:NAME or none; by default twenty.", "--attacks", "--attack")]
Counts = Annotated[str | None, _option(
    "F,G", "Numbers of attackers, a table for each; by default 30% of the workers.")]
Steps = Annotated[str | None, _option(
    "S,T", "Steps to try; each defense keeps the one with its best worst case.")]
Seeds = Annotated[int, _option(
    "N", "Runs in a cell, with seeds counting up from --seed or 0.", min=1, max=10_000)]
MetricName = Annotated[str | None, _option(
    "NAME[:max|:min]", "What to compare; by default accuracy, r2, excess_risk or loss.")]
Jobs = Annotated[int | None, _option(
    "N", "Runs at a time; by default one for each core.", min=1, max=1024)]
Ray = Annotated[str | None, _option(
    "ADDRESS", "Spread the runs over this Ray cluster, whose nodes see the same files.")]
# fmt: on


@partial(job_command, without=("defense", "attack", "byzantine"))
def gauntlet(
    settings: dict[str, Any],
    defenses: Defenses = None,
    attacks: Attacks = None,
    byzantine: Counts = None,
    steps: Steps = None,
    seeds: Seeds = 3,
    metric: MetricName = None,
    jobs: Jobs = None,
    ray: Ray = None,
    json: Json = False,
) -> None:
    """Simulate defenses against attacks, and write a table and a heat map."""
    from rich.console import Console

    from byzmd.gauntlet import contest, plan, report, tables
    from byzmd.gauntlet.ray_pool import on_ray

    with contextlib.redirect_stdout(sys.stderr):
        grid = plan.plan_grid(settings, defenses, attacks, byzantine, steps, seeds)
        folder = plan.output_folder(settings.get("out"), grid)
        pool = on_ray(ray, jobs) if ray else contextlib.nullcontext(jobs)
        with pool as processes, _progress() as show:
            results, boards = contest.hold(grid, folder, metric, processes, show)
    job = grid.job(next(iter(results)))
    summary = report.write_report(folder, job, results, boards)
    if json:
        print(dumps(summary | {"out": str(folder)}))
    else:
        console = Console(markup=False, highlight=False)
        for board in boards:
            console.print(tables.title(board, job.workers), style="bold", end="\n\n")
            for table in tables.terminal(tables.board_rows(board), console.width):
                console.print(table)
                console.print()
        console.print(report.footnote(results))
    logging.getLogger("byzmd").info("the tables and the heat map are in %s", folder)


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line now and then elsewhere."""
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    on_terminal, next_line = sys.stderr.isatty(), 0.0
    bar = progress.Progress(*columns, console=Console(stderr=True))
    task = bar.add_task("", total=None)

    def show(finished: int, total: int) -> None:
        nonlocal next_line
        bar.update(task, completed=finished, total=total)
        if not on_terminal and (time.monotonic() >= next_line or finished == total):
            next_line = time.monotonic() + LINE_PERIOD
            logging.getLogger("byzmd").info("%d of %d runs are finished", finished, total)

    with bar if on_terminal else contextlib.nullcontext():
        yield show
