"""Ways of misbehaving on the wire, by name. `byzmd.worker.attacks.faulty_sender` acts them out."""

from typing import Literal

Fault = tuple[str, float]
FAULTS: dict[str, float] = {
    "crash": 10,  # The round in which the worker dies, halfway through its report.
    "silent": 1,  # The round from which it stays connected and says nothing.
    "slow": 1.0,  # Seconds that it waits before each report.
    "flap": 10,  # It drops its connection in every round that is a multiple of this.
    "corrupt": 1.0,  # The share of its reports in which a bit flips after the checksum.
    "replay": 1,  # The round whose report it goes on sending for ever.
    "wrong-shape": 1,  # How many numbers too many it sends; fewer if negative.
    "flood": 100,  # How many copies of each report it sends.
}
"""Each fault's name and the default of its one argument."""


def effect(fault: Fault | None, number: int) -> Literal["none", "absent", "late", "invalid"]:
    """What a fault makes of the report of round `number`, as the master comes to see it."""
    match fault:
        case ("crash", first) if number >= first:
            return "absent"
        case ("flap", period) if number % max(1, int(period)) == 0:
            return "absent"
        case (name, first) if name == "slow" or (name == "silent" and number >= first):
            return "late"
        case (name, x):
            flips = int(number * x) > int((number - 1) * x)
            spoils = {"replay": number > x, "flood": x > 1, "corrupt": flips, "wrong-shape": int(x)}
            return "invalid" if spoils.get(name) else "none"
    return "none"
