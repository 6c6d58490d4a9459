"""`many.py MODULE COUNT ARGUMENTS...` runs so many workers, each with its number in place of {}.

They are forked after the imports, which would otherwise take longer than the run. Each contender's
workers start in this way.
"""

import importlib
import os
import runpy
import sys

IMPORTS = {"byzmd": ["byzmd.cli.worker", "byzmd.worker.runner"]}

if __name__ == "__main__":
    module, count, *arguments = sys.argv[1:]
    for name in IMPORTS.get(module, [module]):
        importlib.import_module(name)
    for index in range(int(count)):
        if os.fork() == 0:
            sys.argv = [module, *(word.format(index) for word in arguments)]
            runpy.run_module(module, run_name="__main__")
            sys.exit()
    for _ in range(int(count)):
        os.wait()
