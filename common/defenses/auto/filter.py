"""Clip, gather evidence, exclude, and take a weighted mean of the rest."""

import numpy as np

from byzmd.common.arrays import Array, Mask, dual_norm
from byzmd.common.defenses.auto import momenta
from byzmd.common.defenses.auto.hearing import REASONS, Hearing
from byzmd.common.defenses.auto.jury import Jury, ratio
from byzmd.common.defenses.auto.outnumbered import FULL, WARNINGS, odd_majority
from byzmd.common.defenses.auto.record import make_record, seat_newcomers
from byzmd.common.defenses.base import Round, Setting, Traits, Verdict
from byzmd.common.defenses.rowwise import blend, column_blocks
from byzmd.common.errors import InputError
from byzmd.common.seeds import round_rng

RATE = 0.1
"""The newest round's part in the short running means."""
CLIP = 3.0
STRIKES = 8
GRACE = 5
"""Rounds before the first exclusion."""
ALWAYS_HEARD = 200
"""A hearing's cost grows as m². With more seats, only this many in m rounds have one, at random."""
WARNING_PERIOD = 25
REMNANT_PERIOD = 32
LARGEST_RATIO = 1e6


class Auto:
    """`momentum=0` steps along this round's reports alone, for loops with few, large steps."""

    traits = Traits(weighs_sites=True, matrices=3)

    def __init__(self, setting: Setting, momentum: float = 1 - RATE) -> None:
        if not 0 <= momentum < 1:
            raise InputError(f"momentum should be at least 0 and below 1, not {momentum}")
        self.setting, self.momentum = setting, momentum
        self.state = make_record(setting)

    def aggregate(self, round: Round) -> Verdict:
        state, rows, present = self.state, round.gradients, round.present
        seat_newcomers(state, rows, round.joined)
        state["rounds"] += 1
        reporting = int(np.count_nonzero(present))
        honest = reporting - min(round.tolerance, (reporting - 1) // 2)
        trusted = present & ~state["excluded"]
        jury = Jury(np.flatnonzero(trusted if trusted.sum() >= honest else present), honest)

        offsets, factors = self._clip(round, jury)
        if reporting < len(rows):
            # Booked at the others' mean, an absent worker is neither accused nor cleared.
            rows[~present] = blend(self._weights(present), rows)
        rate = max(1 - self.momentum if self.momentum else RATE, 1 / float(state["rounds"][0]))
        wide = self._needs_float64(offsets * factors**2, rate)
        if not wide and state["rounds"][0] % REMNANT_PERIOD == 0:
            momenta.drop_remnants(state["momenta"])
        if heard := self._is_heard(round):
            products = momenta.advance_and_multiply(
                state["momenta"], rows, state["centre"], rate, wide, state.get("products")
            )
            state["products"] = products.momenta
            self._find_far(products, jury, offsets, factors)
            self._hear(round, products, jury, wide)
        else:
            state.pop("products", None)
            for columns in column_blocks(rows):
                momenta.advance(state["momenta"][:, columns], rows[:, columns], rate, wide)

        far = state["far"] & present & (heard | (factors < 1))
        change = np.where(far | round.invalid, 1, -1 * (present & ~state["far"]))
        state["strikes"] = np.clip(state["strikes"] + change, 0, 4 * STRIKES)
        evidence = {name: state[f"ratio/{name}"] for name in REASONS if f"ratio/{name}" in state}
        evidence = {"strikes": state["strikes"] / STRIKES, **evidence, **round.evidence}
        accused = self._exclude(round, np.max(list(evidence.values()), axis=0))
        warning = WARNINGS[int(state["sign"][0]) or FULL * (accused >= max(round.tolerance, 1))]
        gradient = blend(self._weights(present), state["momenta"] if self.momentum else rows)
        state["centre"] = gradient.copy()
        excluded = state["excluded"].copy()
        clipped = present & ((factors < 1) | (state["share"] < 0.5))
        return Verdict(gradient, excluded, clipped, evidence, REASONS, warning=warning)

    def _clip(self, round: Round, jury: Jury) -> tuple[Array, Array]:
        """Pull the reports toward the last estimate: their squared offsets, and the factors."""
        state = self.state
        offsets = momenta.squared_offsets(round.gradients, state["centre"]) * round.present
        # The running mean keeps room for gradients that are zero in most rounds.
        radius = CLIP**2 * np.maximum(jury.typical(offsets), jury.typical(state["offset"]))
        booked = np.minimum(offsets, 4 * radius) if radius[0] else offsets
        rate = max(RATE, 1 / float(state["rounds"][0]))
        booked = np.where(round.present, booked, jury.median(booked))
        state["offset"] += rate * (booked - state["offset"])
        factors = np.sqrt(np.where(offsets > radius, ratio(radius, offsets), 1))
        momenta.pull_in(round.gradients, state["centre"], factors)
        return offsets, factors

    def _needs_float64(self, offsets: Array, rate: float) -> bool:
        """`size` bounds the length of every momentum and report."""
        centre = self.state["centre"]
        largest = offsets.max() ** 0.5 + float(dual_norm(centre, "max")) * centre.size**0.5
        size = max(largest, float(self.state["size"][0]))
        self.state["size"][0] = size + rate * (largest - size)
        low, high = momenta.SAFE_SQUARES
        return bool(size > 0 and not low < size**2 < high)

    def _is_heard(self, round: Round) -> bool:
        seats = len(round.present)
        if seats <= ALWAYS_HEARD or round.joined.any() or self.state["hearings"][0] < 2:
            return True
        if len(self.state["ratio/drift"]) < seats:
            return True
        return bool(round_rng(self.setting.seed, round.number).random() < ALWAYS_HEARD / seats)

    def _find_far(
        self, products: momenta.Products, jury: Jury, offsets: Array, factors: Array
    ) -> None:
        """Whose report, as it was sent, lies far outside the widest that the jurors have been."""
        state = self.state
        state["hearings"] += 1
        rate = max(RATE, 1 / float(state["hearings"][0]))
        state["reports"] += rate * (products.reports - state["reports"])
        state["peak"] = np.maximum(state["peak"], jury.typical(jury.reach(state["reports"])))
        unclipped = ratio(products.offsets, factors[:, None] * factors)
        np.fill_diagonal(unclipped, offsets)
        reach = jury.reach(unclipped)
        limit = np.maximum(state["peak"], jury.typical(reach)) + jury.typical(products.rounding)
        state["far"] = reach > 6 * limit

    def _hear(self, round: Round, products: momenta.Products, jury: Jury, wide: bool) -> None:
        state, rounding = self.state, float(jury.typical(products.rounding)[0])
        originals = jury.without_copies(state["reports"], rounding)
        hearing = Hearing(state, products, originals, round.overlap, rounding)
        if not self.momentum:
            hearing.check_reports()
        if self.setting.norm == "max":
            hearing.check_spikes(round.gradients, wide)
        if len(originals.seats) < np.count_nonzero(round.present):
            hearing.check_copies(round.present)
        hearing.check_probation(round.present)
        state["share"] = hearing.shares
        if len(originals.seats) < len(jury.seats):
            state["share"][np.setdiff1d(jury.seats, originals.seats)] = 0
        for name, ratios in hearing.evidence.items():
            state[f"ratio/{name}"] = ratios.clip(0, LARGEST_RATIO)
        if state["hearings"][0] % WARNING_PERIOD == 0:
            state["sign"][0] = odd_majority(state["reports"], originals, rounding)

    def _exclude(self, round: Round, worst: Array) -> int:
        """Exclude the accused, worst first, up to the tolerance. Returns how many are accused.

        A worker that is away keeps its standing, and takes no place from one that is here.
        """
        excluded, here = self.state["excluded"], round.present | round.invalid
        liable = here & (self.state["rounds"][0] > GRACE)
        accused = np.flatnonzero(liable & (worst > np.where(excluded, 0.5, 1)))
        excluded[here] = False
        excluded[accused[np.argsort(-worst[accused], kind="stable")[: round.tolerance]]] = True
        return len(accused)

    def _weights(self, present: Mask) -> Array:
        shares = self.state["share"] * (present & ~self.state["excluded"])
        shares = shares if shares.any() else present
        return np.asarray(shares / shares.sum())
