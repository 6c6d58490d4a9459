"""The versions of the package and of the wire protocol."""

VERSION = "0.1.0"
PROTOCOL = 1

BALANCED = "class-weight"
FEATURES = (BALANCED,)
"""What this release's workers know beyond the first's. Each is named after its flag."""
