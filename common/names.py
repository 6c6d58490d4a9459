"""Workers' names, which appear in logs, pages, file names and certificates."""

import re

from byzmd.common.errors import InputError

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name[:80]!a} is no worker's name: use 1 to 64 ASCII letters, digits, dots, "
            "hyphens and underscores, starting with a letter or a digit"
        )
    return name


def natural_order(name: str) -> tuple[list[str], str]:
    """A sort key that puts worker-2 before worker-10."""
    return [part.zfill(64) if part.isdigit() else part for part in re.split(r"(\d+)", name)], name


def listed(names: list[str], most: int = 8) -> str:
    """The first few names, for one line of text."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1e3 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 600 else f"{seconds / 60:,.0f} min"


def visible(text: str, form: str = "\\x{:02x}") -> str:
    """Text for a terminal, which would obey its control characters: they are spelled out."""
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", lambda found: form.format(ord(found[0])), text)


def printable(text: str, most: int = 300) -> str:
    """The other side's text, made safe for one line of a log."""
    return "".join(c if c.isprintable() else " " for c in text[:most])
