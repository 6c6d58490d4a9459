"""The exact fit of a table: Newton's method on sums over each site's rows, with no I/O."""
