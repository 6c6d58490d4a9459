"""Writes reference/flags.md from the job's settings."""

from itertools import groupby
from pathlib import Path

from byzmd.common.job import KEYS, flag

PAGE = Path(__file__).parent / "reference" / "flags.md"
HEAD = "# Flags\n\nThe settings of a [job](jobs.md), as `docs/flags.py` lists them.\n"


def page():
    panels = list(dict.fromkeys(field.json_schema_extra["panel"] for field in KEYS.values()))
    keys = sorted(KEYS, key=lambda key: panels.index(KEYS[key].json_schema_extra["panel"]))
    text = HEAD
    for panel, some in groupby(keys, lambda key: KEYS[key].json_schema_extra["panel"]):
        text += f"\n## {panel}\n\n| flag | meaning | default |\n|---|---|---|\n"
        for key in some:
            field = KEYS[key]
            usage = f"{flag(key)} {field.json_schema_extra['metavar']}".strip()
            default = field.default if type(field.default) in (int, float, str) else ""
            text += f"| `{usage}` | {field.description} | {default} |\n"
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
