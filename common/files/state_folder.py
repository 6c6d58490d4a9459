"""Where byzmd keeps what must outlast a command, whichever folder it was run in."""

import contextlib
import secrets
from pathlib import Path

from platformdirs import user_state_path

from byzmd.common.files.private import make_folder, private_file


def state_folder() -> Path:
    """On Linux $XDG_STATE_HOME/byzmd, or else ~/.local/state/byzmd. It may not exist yet."""
    return user_state_path("byzmd", appauthor=False)


def stored_secret() -> bytes:
    """This user's own, made when it is first needed. With a read-only home it does not last."""
    path, secret = state_folder() / "secret", secrets.token_hex()
    with contextlib.suppress(OSError):
        make_folder(path.parent)
        with private_file(path).open("a") as file:  # Of two that start at once, the first counts.
            file.write("" if file.tell() else secret)
        return path.read_bytes()[: len(secret)]
    return secret.encode()
