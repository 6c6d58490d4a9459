"""`byzmd gauntlet`."""

import contextlib
import sys
from functools import partial
from json import dumps
from typing import Any

from byzmd.cli.console import paged
from byzmd.cli.job_flags import job_command
from byzmd.cli.options import JSON, option
from byzmd.common import Record, log, visible


def _option(metavar: str, text: str, *names: str, **more: Any) -> Any:
    return option(metavar, text, "Gauntlet", *names, **more)


@partial(job_command, without=("defense", "attack", "byzantine"))
def gauntlet(
    settings: Record,
    defenses: str | None = _option("A,B", "By default all.", "--defenses", "--defense"),
    attacks: str | None = _option("X,Y", "Or none; by default all.", "--attacks", "--attack"),
    byzantine: str | None = _option("F,G", "Numbers of attackers, a table each; by default 30%."),
    steps: str | None = _option("S,T", "Steps to try; a defense keeps its best in the worst case."),
    seeds: int = _option("N", "Runs in a cell, from --seed or 0 up.", default=3, min=1, max=10_000),
    metric: str | None = _option("NAME[:max|:min]", "By default accuracy, r2 or the loss."),
    jobs: int | None = _option("N", "Runs at a time; by default one a core.", min=1, max=1024),
    ray: str | None = _option("ADDRESS", "A Ray cluster to run on; its nodes see the same files."),
    json: bool = JSON,
) -> None:
    """Simulate defenses against attacks, and write a table and a heat map."""
    from byzmd.gauntlet import journal, plan, report, runner

    with contextlib.redirect_stdout(sys.stderr):
        lists = defenses or "", attacks or "", byzantine or "", steps or ""
        grid = plan.plan_grid(settings, *lists, seeds)
        folder = plan.output_folder(settings.get("out"), grid)
        try:
            results = runner.run_grid(grid, folder / journal.RUNS, jobs, metric, ray)
        except KeyboardInterrupt:
            log.info("stopped; the same command goes on from %s", folder)
            raise
    summary, pages, note = report.write_report(folder, grid, results, metric)
    shown = (text for title, rows in pages for text in (visible(title), *paged(rows)))
    print(dumps(summary | {"out": str(folder)}) if json else "\n\n".join([*shown, note]))
    log.info("the tables and the heat map are in %s", folder)
