"""How large a table may be."""

MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000
"""Rows times columns. A cell takes 16 bytes or more as text, and 8 as a number."""
MAX_CATEGORIES = 1_000
"""In one column; the most classes too."""
MAX_FEATURES = 100_000
MAX_TEXT = 200
"""Characters in a column's name, a class or a category."""
MAX_NUMBER = 1e100
"""Squares of such numbers still add up within float64."""
MOST_GRADES = 20
"""A column of up to this many different numbers can be grades, not measurements."""
SPARSE_REACH = 3.0
"""The typical size, at most, of a feature that is nearly always off, when it is on."""
