"""What byzmd's own code imports. What a library imports in turn changes with its releases."""

import subprocess
import sys

from support.processes import PATIENCE

WATCHED = """
import builtins, sys

asked, plain = set(), builtins.__import__

def watch(name, globals=None, *rest, **more):
    if (globals or {}).get("__name__", "").partition(".")[0] == "byzmd":
        asked.add(name.partition(".")[0])
    return plain(name, globals, *rest, **more)

builtins.__import__ = watch
try:
    exec(sys.argv.pop(1))
except SystemExit:
    pass
print(*asked, *(name for name in sys.modules if name.startswith("byzmd.")))
"""


def imports_of(code, *arguments, cwd=None):
    """The modules of byzmd that `code` loads in a new process, and the packages that they name."""
    command = [sys.executable, "-c", WATCHED, code, *arguments]
    printed = subprocess.check_output(command, cwd=cwd, text=True, timeout=PATIENCE)
    return set(printed.splitlines()[-1].split())
