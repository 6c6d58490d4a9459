"""The fewest rows behind anything that a site sends, after DataSHIELD's disclosure limits."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Floors:
    least_rows: int = 5
    """Behind one figure: a mean, a loss, a bin of a tally, the column of a category."""
    least_batch: int = 16
    """Behind one gradient."""
