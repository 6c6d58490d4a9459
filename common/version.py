"""The versions of the package and of the wire protocol."""

VERSION = "0.2.0"
PROTOCOL = 2
