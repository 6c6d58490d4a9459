from byzmd.common.arrays import Array

def advance(
    momenta: Array, rows: Array, rates: Array, totals: Array, first: int, stop: int, /
) -> None:
    """All are contiguous, and float32 but for the 2 × m × m `totals`, which start as zeros.

    They get the products of the new momenta, then those of the surprises, over the columns from
    `first` to `stop`.
    """
