"""The fewest rows behind anything that a site sends, after DataSHIELD's disclosure limits."""

from dataclasses import dataclass

from byzmd.common.brief import Brief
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

    def check(self, rows: int, batch_size: int | None, brief: Brief) -> None:
        """A Refusal, which does not tell how many `rows` a small site has. A stream has 0."""
        drawn = (batch_size or brief.problem.batch_size) * brief.steps(rows, batch_size)
        if 0 < rows < max(self.least_batch, self.least_rows):
            raise self.too_few()
        if drawn < self.least_batch:
            raise Refusal(
                f"its policy allows no report from fewer than {self.least_batch} rows "
                f"(least_batch), and this job's would have {drawn}; raise --batch-size"
            )

    def too_few(self) -> Refusal:
        name = "least_batch" if self.least_batch >= self.least_rows else "least_rows"
        return Refusal(
            f"its policy allows no report from fewer than {getattr(self, name)} rows ({name}), "
            "and it has too few to train on, of the job's classes and apart from its --holdout"
        )
