"""Draws attack.png, one attack on two real runs, and page.png, the defended run's whole page.

Run from the repository's root: python docs/images/attack.py
"""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import byzmd
from byzmd.master.page.report import make_report

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support import datasets

JOB = {"problem": "logistic", "target": "label", "workers": 10, "rounds": 150, "seed": 1}
JOB["ignore"] = ["pixel_0_0", "pixel_4_0", "pixel_4_7"]  # Always blank.
ATTACK = {"byzantine": 3, "attack": "sign-flip:20", "attack_from": 50}
RUNS = {"with byzmd": "auto", "with a plain average": "mean"}
LEFT_OUT = (
    "header, #comparison, #facts, #time-card, #exclusions-card, "
    "#sites-card, #metrics > :not(:nth-child(2)), #tests .hint, #map-hint, #metrics-hint, "
    "#holdout, .actions, details, #verdict p:not(:first-child, :nth-last-child(2))"
)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        data = datasets.digits(folder / "digits.csv")
        for name, defense in RUNS.items():
            # Metrics are measured by the clock, so a slower run has smoother curves.
            byzmd.run(data=data, defense=defense, pace=0.4, out=folder / name, **JOB, **ATTACK)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 900}, device_scale_factor=2)
        whole = browser.new_page(viewport={"width": 1280, "height": 800}, color_scheme="dark")
        whole.set_content(make_report([folder / "with byzmd"]))
        whole.locator("#tests").wait_for()
        whole.screenshot(path=Path(__file__).with_name("page.png"), full_page=True)
        page.set_content(make_report([folder / name for name in RUNS]))
        page.locator("#tests").wait_for()
        hiding = f"{LEFT_OUT} {{ display: none !important }}"
        page.evaluate("rule => document.styleSheets[0].insertRule(rule)", hiding)
        page.evaluate("draw()")
        page.locator("main").screenshot(path=Path(__file__).with_suffix(".png"))


if __name__ == "__main__":
    main()
