"""A real nginx on loopback, as a TCP proxy to the one address that a test gives it."""

import contextlib
import shutil
from pathlib import Path

from support.processes import Process, free_address

STREAM_MODULE = Path("/usr/lib/nginx/modules/ngx_stream_module.so")
IS_INSTALLED = bool(shutil.which("nginx")) and STREAM_MODULE.exists()
CONFIG = """
load_module {module};
daemon off;
pid nginx.pid;
error_log stderr info;
events {{}}
stream {{ server {{ listen {address}; proxy_pass {target}; {settings} }} }}
master_process off;
"""


@contextlib.contextmanager
def nginx(folder, target, settings=""):
    """Yields its HOST:PORT and its process, whose log has a line for each connection."""
    address = free_address()
    text = CONFIG.format(module=STREAM_MODULE, address=address, target=target, settings=settings)
    (folder / "nginx.conf").write_text(text)
    process = Process(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder)
    try:
        process.wait_for("event method")  # It listens by now.
        yield address, process
    finally:
        process.kill()
