"""The versions of the package and of the wire protocol."""

VERSION = "0.1.0"
PROTOCOL = 1

FEATURES = BALANCED, PRIVATE, LOCAL, COMPRESS, SLICES = (
    "class-weight",
    "epsilon",
    "local-optimizer",
    "compress",
    "slices",
)
"""What this release's workers know beyond the first's. Each is named after its flag."""
