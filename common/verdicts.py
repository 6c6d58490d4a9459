"""A defense's verdict on one worker, in words."""

from collections.abc import Mapping
from typing import Any


def worst_test(ratios: Mapping[str, float]) -> dict[str, Any]:
    """The `test` with the highest `ratio` to its threshold; None for both if there are no tests."""
    test = max(ratios, key=ratios.__getitem__, default=None)
    return {"test": test, "ratio": None if test is None else ratios[test]}


def accusation(
    ratios: Mapping[str, float], reasons: Mapping[str, str], when: str = ""
) -> dict[str, Any]:
    """Why a worker is excluded: the `test`, its `ratio` and the `reason`."""
    worst = worst_test(ratios)
    if (worst["ratio"] or 0) < 1:  # A test that it passes is not the reason.
        return {"test": None, "ratio": None, "reason": f"the defense set it aside{when}"}
    words, size = reasons.get(worst["test"], "it failed a test"), f"{worst['ratio']:.3g}"
    measure = "just over" if size == "1" else f"{size} times"
    return worst | {"reason": f"{words} ({worst['test']}: {measure} the threshold{when})"}
