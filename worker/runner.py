"""Running the workers of one process."""

import asyncio
import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from byzmd.common.problems import Source
from byzmd.common.process import STOPPING, keep_freed_memory, run_loop
from byzmd.worker.compute.workload import Conduct, Workload
from byzmd.worker.link.client import Worker
from byzmd.worker.link.connection import Link
from byzmd.worker.link.stream import Send, Stream
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.gate import Gate
from byzmd.worker.site.site import Site

if TYPE_CHECKING:
    from byzmd.worker.attacks.coalition import Plan

EVICTED = 128 + signal.SIGTERM
"""The exit status by which shells and supervisors know a process that SIGTERM has ended."""


def make_worker(
    name: str,
    link: Link,
    source: Source,
    plan: "Plan | None" = None,
    site: Site | None = None,
    conduct: Conduct | None = None,
    kind: type[Workload] = Workload,
    unnamed: bool = False,
) -> Worker:
    """An honest worker, or one that follows `plan`: alone, unless `conduct` says how."""
    send: Send = Stream.report
    if plan and plan.attack.fault:
        from byzmd.worker.attacks.faulty_sender import FaultySender

        send = FaultySender(plan.attack.fault, plan.first_round).send
    conduct = conduct or (plan.alone if plan else None)
    claim = plan.attack.claimed_rows if plan else 0
    gate = Gate(site or Site(Audit(name)), kind(source, conduct, claim), send is Stream.report)
    return Worker(name, link, gate, send, unnamed)


def run_workers(workers: Sequence[Worker], linger: bool = False, keep_seat: bool = False) -> None:
    """Run until the job is over. SIGINT or SIGTERM makes them leave; a second one ends at once.

    With `linger` only a signal or an error ends it. With `keep_seat` SIGTERM ends the process
    without a word to the master, and as a failure, so that a supervisor starts it again.
    """

    async def main() -> None:
        loop = asyncio.get_running_loop()
        tasks: list[asyncio.Future[None]] = [loop.create_task(one.run()) for one in workers]
        if linger:
            tasks.append(loop.create_future())

        def on_signal(received: int, _frame: object) -> None:
            # A plain handler, since the loop's own would wait for a long gradient to end.
            if keep_seat and received == signal.SIGTERM:
                os._exit(EVICTED)  # A container's first process cannot die of the signal itself.
            for number in STOPPING:
                signal.signal(number, signal.SIG_DFL)
            for task in tasks:
                loop.call_soon_threadsafe(task.cancel)

        for number in STOPPING:
            if sys.platform != "win32":  # There the loop does this by itself.
                loop.add_signal_handler(number, lambda: None)  # Wakes it, whichever thread is hit.
            signal.signal(number, on_signal)
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        for task in done:
            if not task.cancelled():
                task.result()

    keep_freed_memory()
    run_loop(main())
