"""The exact fit of a table: Newton's method on sums over each site's rows, with no I/O."""

MOST_WEIGHTS = 500
"""A site sends two Hessians in a round, which is 4 MB for so many."""
