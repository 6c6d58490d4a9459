"""Trying again for a while, at something that another process is about to let go of."""

from collections.abc import Callable

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

PAUSE = 0.02
"""Seconds between two tries."""


def retrying(seconds: float, may_pass: Callable[[BaseException], bool]) -> Retrying:
    """Call it with a function and its arguments. After `seconds` it raises the last error."""
    retry, stop = retry_if_exception(may_pass), stop_after_delay(seconds)
    return Retrying(retry=retry, stop=stop, wait=wait_fixed(PAUSE), reraise=True)
