"""The programs of docker-compose.yml's containers.

Replicas of a service are alike in every mount and variable, so a secret in either would be known
to all. Instead each container asks a desk in the master's container, which knows it by the name
that Docker has for its IP address, and hands it one invite and its own rows.

The desk answers with a line of JSON that gives the size of the rows, then the orders, then the
rows. The connection stays open: when it closes, the master's container has ended.
"""

from pathlib import Path

HOST, DESK_PORT = "master", 50050
CA = Path("/ca/ca.crt")
"""In the one volume that the master shares with the workers."""
