"""How quick the page is at 1,000 workers and 100,000 rounds.

Such a run takes hours, so the logs of a short one with 1,000 workers are repeated to that length.

Run from the repository's root: python benchmarks/page_scale.py [PICTURE.png]
"""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import sync_playwright

import byzmd
from byzmd.master.page.metrics import exposition
from byzmd.master.page.report import make_report, to_json
from byzmd.master.page.run import Run
from byzmd.master.page.view import run_view
from byzmd.master.record.folder import EVIDENCE, HISTORY, JOB, RESULT

SHORT, ROUNDS, SAMPLES = 30, 100_000, 1000


def make_long_run(folder: Path) -> None:
    job = {"workers": 1000, "byzantine": 200, "attack": "gaussian:100", "dim": 20, "seed": 0}
    byzmd.simulate(**job, rounds=SHORT, out=folder)
    for name, stride in (HISTORY, 1), (EVIDENCE, ROUNDS // SAMPLES):
        late = [json.loads(line) for line in (folder / name).read_text().splitlines()[-7:]]
        with (folder / name).open("a") as log:
            for number in range(SHORT + stride, ROUNDS + 1, stride):
                print(to_json(late[number % 7] | {"round": number}), file=log)
    (folder / RESULT).unlink()
    stored = (folder / JOB).read_text()
    (folder / JOB).write_text(stored.replace(f"rounds = {SHORT}", f"rounds = {ROUNDS}"))


def timed(label: str, work: Callable[[], object]) -> object:
    start = time.process_time()
    made = work()
    size = f", {len(made) / 1e6:.1f} MB" if isinstance(made, str | bytes) else ""
    print(f"{label}: {time.process_time() - start:.2f} s of CPU{size}")
    return made


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder, file = Path(scratch) / "run", Path(scratch) / "report.html"
        make_long_run(folder)
        with (folder / HISTORY).open() as history:
            timed("parsing the history alone", lambda: sum(1 for _ in map(json.loads, history)))
        run = timed("first reading of the folder", lambda: Run.read(folder))
        timed("one answer to the live page", lambda: to_json(run_view(run)))
        timed("one answer to a scraper", lambda: exposition(run))
        file.write_text(timed("the report", lambda: make_report([folder])), encoding="utf-8")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.monotonic()
        page.goto(file.as_uri())
        page.locator("#map canvas").wait_for()
        print(f"opening the report: {time.monotonic() - start:.2f} s")
        start = time.monotonic()
        page.evaluate("update({chosen: 'worker-5'})")
        print(f"drawing it again, for another worker: {time.monotonic() - start:.2f} s")
        for picture in sys.argv[1:]:
            page.screenshot(path=picture, full_page=True)


if __name__ == "__main__":
    main()
