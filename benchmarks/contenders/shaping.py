"""Links of a limited rate, on the loopback of a network namespace of the benchmark's own."""

import os
import subprocess
import sys

INSIDE = "BYZMD_BENCHMARK_NAMESPACE"


def enter_own_network() -> None:
    """Start this script again where it can shape the traffic, and disturb nobody."""
    if INSIDE not in os.environ:
        command = ["unshare", "--map-root-user", "--net", sys.executable, *sys.orig_argv[1:]]
        os.execvpe("unshare", command, os.environ | {INSIDE: "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def limit(ports: list[int], mbit: float) -> None:
    """Give each of the ports so many Mbit/s in each direction, and lift any earlier limit."""
    subprocess.run(["tc", "qdisc", "del", "dev", "lo", "root"], capture_output=True)
    lines = ["qdisc add dev lo root handle 1: htb"] if ports else []
    ways = [f"{side} {port}" for port in ports for side in ("sport", "dport")]
    for number, way in enumerate(ways, 1):
        lines += [
            f"class add dev lo parent 1: classid 1:{number} htb rate {mbit}mbit quantum 65536 "
            "burst 512k cburst 512k",
            f"filter add dev lo parent 1: protocol ip u32 match ip {way} 0xffff flowid 1:{number}",
        ]
    subprocess.run(["tc", "-batch", "-"], input="\n".join(lines), text=True, check=True)
