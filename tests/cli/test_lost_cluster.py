"""A pass on a cluster that loses its only worker, or its scheduler, in the middle."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tdl.errors import TdlError
from tdl.table import cluster

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals")

# A scheduler and a worker in one process, on loopback. A line on its input closes the worker.
SERVER = """
import asyncio, distributed
async def serve():
    loopback = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", dashboard=False)
    async with distributed.Scheduler(port=0, **loopback) as scheduler:
        worker = await distributed.Worker(scheduler.address, nthreads=2, **loopback)
        print(scheduler.address, flush=True)
        await asyncio.to_thread(input)
        await worker.close(executor_wait=False)
        await asyncio.to_thread(input)
asyncio.run(serve())
"""


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda server: print(file=server.stdin, flush=True), "no workers for 2 seconds"),
        (lambda server: server.kill(), "scheduler was lost"),
        (lambda server: server.send_signal(signal.SIGSTOP), "no answer in 2 seconds"),
    ],
    ids=["no worker left", "scheduler killed", "scheduler silent"],
)
def test_it_ends_in_a_clear_error(monkeypatch, mishap, message):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SERVER], text=True, **pipes) as server:
        try:
            with cluster.connect(server.stdout.readline().strip(), timeout=3) as client:
                results = cluster.on_workers(client, lambda _, pause: time.sleep(pause), [0, 600])
                next(results)
                monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 2.0)
                mishap(server)
                with pytest.raises(TdlError, match=message):
                    next(results)
        finally:
            server.kill()
