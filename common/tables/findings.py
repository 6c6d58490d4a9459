"""What is wrong with one site's table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    site: str
    column: str
    text: str
    """A whole sentence that names both, fit for the master's log and for the site's own."""
