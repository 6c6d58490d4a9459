"""The page as one HTML document, with its styles, its scripts and a report's data inside."""

import base64
import hashlib
import html
import json
from pathlib import Path
from string import Template

from byzmd.master.page.tail import Record

STATIC = Path(__file__).with_name("static")
ORDER = {"uPlot.min.css": -1, "page.js": 1}
"""The page's styles override the library's, and page.js starts what the others define."""


def document(runs: list[Record] | None = None) -> str:
    """The report of `runs`; without them the live page, which asks its server for the run."""
    style, script = _static("*.css"), _static("*.js")
    # Text that slipped into the markup could neither run nor load anything under this policy.
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    ) + ("" if runs else "; connect-src 'self'")
    return Template(_static("page.html")).substitute(
        policy=policy,
        style=style,
        script=script,
        data=to_json(runs).replace("<", "\\u003c"),
        plain="".join(
            f"<li>{html.escape(run['name'])}: {html.escape(line)}</li>\n"
            for run in runs or []
            for line in _plain_lines(run)
        ),
    )


def to_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _plain_lines(run: Record) -> list[str]:
    """For a reader that runs no scripts, such as a mail program's preview."""
    trouble = [(run["trouble"] or {}).get(key) for key in ("headline", "cause", "advice")]
    exclusions = [
        f"{worker['name']} was excluded in round {spell['round']}: {spell['reason']}"
        for worker in run["workers"]
        for spell in worker["spells"]
    ]
    table = map(" | ".join, run["survey"]["grid"] if run["survey"] else ())
    return [*filter(None, trouble), *run["notices"], *exclusions, *table]


def _static(pattern: str) -> str:
    files = sorted(STATIC.glob(pattern), key=lambda file: (ORDER.get(file.name, 0), file.name))
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
