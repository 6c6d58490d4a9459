"""Where byzmd keeps what must outlast a command, whichever folder it was run in."""

from pathlib import Path

from platformdirs import user_state_path


def state_folder() -> Path:
    """On Linux $XDG_STATE_HOME/byzmd, or else ~/.local/state/byzmd. It may not exist yet."""
    return user_state_path("byzmd", appauthor=False)
