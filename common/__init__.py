"""What the master and the workers both need: the maths, the job, tables and the wire."""

import logging

VERSION = "0.2.0"
PROTOCOL = 2
"""The version of protos/byzmd.proto."""

log = logging.getLogger("byzmd")
log.addHandler(logging.NullHandler())
