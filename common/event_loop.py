"""`run(coroutine)`, on the fastest event loop that the system has. Windows has no uvloop."""

import sys

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run

__all__ = ["run"]
