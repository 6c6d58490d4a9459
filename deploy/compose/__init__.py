"""How docker-compose.yml's containers enrol. The master's own program is byzmd/cli/compose.py.

Replicas of a service are alike in every mount and variable, so a secret in either would be known
to all. Instead each container asks a desk in the master's container, which knows it by the name
that Docker has for its IP address, and hands it one invite and its own rows.

The desk is one gRPC method, whose messages are plain bytes: the orders, the rows in pieces, and an
empty message. The stream stays open: when it closes, the master's container has ended.
"""

from pathlib import Path

HOST, DESK_PORT = "master", 50050
SERVICE, METHOD = "byzmd.compose.Desk", "Enrol"
CA = Path("/ca/ca.crt")
"""In the one volume that the master shares with the workers."""
