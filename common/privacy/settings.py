"""What a job, or a site, asks of privacy."""

from dataclasses import dataclass

from byzmd.common import InputError, Refusal

DELTA = 1e-5
"""The usual choice, and well below one over the rows of a site with up to some ten thousand."""
CLIP_NORM = 1.0
"""Rows of a scaled table have gradients of about this length once the model is any good."""
LIMITS = {"epsilon": (0.05, 1000), "delta": (1e-12, 0.1), "clip_norm": (1e-12, 1e12)}
"""For a lower ε the accountant has no order high enough; with a higher one nothing is hidden."""


@dataclass(frozen=True)
class Privacy:
    epsilon: float
    delta: float = DELTA
    clip_norm: float = CLIP_NORM

    def __post_init__(self) -> None:
        for name, (least, most) in LIMITS.items():
            if not least <= getattr(self, name) <= most:
                message = f"--{name.replace('_', '-')} should be from {least:g} to {most:g}"
                raise InputError(message, shareable=f"the job's {message}")

    def within(self, ceiling: "Privacy | None") -> "Privacy":
        """The stricter of the two in ε and in δ."""
        epsilon, delta = (ceiling or self).epsilon, (ceiling or self).delta
        return Privacy(min(self.epsilon, epsilon), min(self.delta, delta), self.clip_norm)

    def __str__(self) -> str:
        return f"ε = {self.epsilon:g}, δ = {self.delta:g}"


@dataclass(frozen=True)
class Release:
    """One use of the sampled Gaussian mechanism, as the accountant sees it."""

    rate: float
    """The chance of each row to take part."""
    noise: float
    """The noise's deviation, over the most that one row can add."""


@dataclass(frozen=True, kw_only=True)
class Floors:
    """The fewest rows behind anything that a site sends, after DataSHIELD's disclosure limits."""

    least_rows: int = 5
    """Behind one figure: a mean, a loss, a bin of a tally, the column of a category."""
    least_batch: int = 16
    """Behind one gradient."""

    @property
    def apply(self) -> bool:
        return max(self.least_rows, self.least_batch) > 1

    def check_rows(self, rows: int, drawn: int) -> None:
        """Refuse reports from so many `drawn` of a site's `rows`, of which a stream has 0."""
        name = "least_batch" if self.least_batch >= self.least_rows else "least_rows"
        limit = f"its policy allows no report from fewer than {getattr(self, name)} rows ({name})"
        if 0 < rows < getattr(self, name):
            raise Refusal(f"{limit}, and it has too few to train on, apart from its --holdout")
        if drawn < getattr(self, name):
            raise Refusal(f"{limit}, and this job's would have {drawn}; raise --batch-size")
