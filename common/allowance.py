"""A limit on how often something may happen."""


class Allowance:
    """`burst` uses at once, then `rate` a second."""

    def __init__(self, burst: float, rate: float) -> None:
        self._burst, self._rate = burst, rate
        self._left, self._since = burst, -float("inf")

    def take(self, now: float) -> bool:
        self._left = min(self._burst, self._left + (now - self._since) * self._rate)
        self._since, enough = now, self._left >= 1
        self._left -= enough
        return enough
