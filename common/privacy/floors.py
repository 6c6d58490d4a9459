"""The fewest rows behind anything that a site sends, after DataSHIELD's disclosure limits."""

from dataclasses import dataclass

from byzmd.common.errors import Refusal


@dataclass(frozen=True)
class Floors:
    least_rows: int = 5
    """Behind one figure: a mean, a loss, a bin of a tally, the column of a category."""
    least_batch: int = 16
    """Behind one gradient."""

    @property
    def apply(self) -> bool:
        return max(self.least_rows, self.least_batch) > 1

    def check(self, rows: int, drawn: int) -> None:
        """Refuse reports from so many `drawn` of a site's `rows`, of which a stream has 0."""
        name = "least_batch" if self.least_batch >= self.least_rows else "least_rows"
        limit = f"its policy allows no report from fewer than {getattr(self, name)} rows ({name})"
        if 0 < rows < getattr(self, name):
            raise Refusal(f"{limit}, and it has too few to train on, apart from its --holdout")
        if drawn < getattr(self, name):
            raise Refusal(f"{limit}, and this job's would have {drawn}; raise --batch-size")
