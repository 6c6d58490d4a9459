import shlex

import pytest
from hypothesis import HealthCheck, settings
from support.processes import BYZMD, Process

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def state_folder(tmp_path_factory, monkeypatch):
    """No test reads or leaves anything in the user's own."""
    monkeypatch.setenv("XDG_STATE_HOME", str(home := tmp_path_factory.mktemp("state")))
    return home / "byzmd"


@pytest.fixture
def spawn(tmp_path):
    """`spawn("master --workers 3", path)` starts that byzmd command in the test's folder.

    The first argument is split like a shell's line; `prefix` goes before the command.
    """
    started = []

    def start(line, *more, prefix=(), env=None):
        started.append(Process([*prefix, *BYZMD, *shlex.split(line), *more], tmp_path, env))
        return started[-1]

    yield start
    for process in started:
        process.kill()
