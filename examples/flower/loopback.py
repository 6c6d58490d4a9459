"""Run this Flower app on loopback: a SuperLink, its SuperNodes and `flwr run`.

python examples/flower/loopback.py
python examples/flower/loopback.py --nodes 5 "attackers=1 attack='nan' strategy='fedavg'"
"""

import argparse
import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SETTINGS = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "OMP_NUM_THREADS": "1",
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@contextlib.contextmanager
def service(name, port, *flags, env):
    """Flower's services start processes of their own, so end the whole group."""
    command = [name, "--insecure", "--host=127.0.0.1", f"--port={port}", *flags]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log, process_group=0)
        try:
            while not listening(port):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(f"{name} ended:\n{log.read()}")
                time.sleep(0.1)
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main(nodes, configs):
    link, *ports = free_ports(1 + nodes)
    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
        env = os.environ | SETTINGS | {"FLWR_HOME": home}
        Path(home, "config.toml").write_text(
            f'[superlink.loopback]\naddress = "127.0.0.1:{link}"\ninsecure = true\n'
        )
        stack.enter_context(service("flower-superlink", link, env=env))
        for index, port in enumerate(ports):
            share = f"--node-config=partition-id={index} num-partitions={nodes}"
            address = f"--superlink=127.0.0.1:{link}"
            stack.enter_context(service("flower-supernode", port, address, share, env=env))
        for config in configs:
            run = ["flwr", "run", Path(__file__).parent, "loopback", "--stream"]
            subprocess.run([*run, f"--run-config=nodes={nodes} {config}"], env=env, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--nodes", type=int, default=10)
    parser.add_argument("configs", nargs="*", default=[""], help="a run for each --run-config")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    main(**vars(parser.parse_args()))
