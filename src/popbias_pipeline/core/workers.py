"""Where tasks run: in this process, in local processes or on Dask, behind one `Executor`."""

import ctypes
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import pyarrow as pa
from threadpoolctl import threadpool_limits

from popbias_pipeline.core import logs
from popbias_pipeline.errors import OUT_OF_MEMORY, UserError

log = logging.getLogger(__name__)

T = TypeVar("T")

MOST_WORKERS = 256
DASK_CONNECT_SECONDS = 10
DASK_WORKER_SECONDS = 600


def as_task(label: str, function: Callable[..., Any], *args: Any) -> Any:
    """Run on one core, so that results are the same wherever and beside whatever it runs."""
    logs.set_up()
    token = logs.current_cell.set(label)
    try:
        with threadpool_limits(1):
            return function(*args)
    except MemoryError:
        raise UserError(OUT_OF_MEMORY) from None
    finally:
        logs.current_cell.reset(token)


def free_unused_memory() -> None:
    """Give back what a finished node used. Arrow and glibc would each keep gigabytes of it."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "malloc_trim"):
        ctypes.CDLL(None).malloc_trim(0)


def in_order(
    pool: Executor, function: Callable[..., T], jobs: Iterable[tuple[Any, ...]], ahead: int
) -> Iterator[T]:
    """Each job's result in turn. Only `ahead` are under way, so that memory stays bounded."""
    running: deque[Future[T]] = deque()
    for job in jobs:
        running.append(pool.submit(as_task, "", function, *job))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGTERM, which schedulers and containers send, ends the block as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def executor(workers: int, dask: str | None = None) -> Iterator[Executor]:
    """Leaving the block early stops the tasks that are still running."""
    workers = min(workers, MOST_WORKERS)
    if dask:
        with _dask(dask, workers) as pool:
            yield pool
    elif workers == 1:
        yield _InProcess()
    else:
        with _processes(workers) as pool:
            yield pool


class _InProcess(Executor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class _Processes(ProcessPoolExecutor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """This may start a worker. It inherits the mask, so Ctrl-C cannot strike its imports."""
        if not hasattr(signal, "pthread_sigmask"):  # Windows
            return super().submit(function, *args, **kwargs)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return super().submit(function, *args, **kwargs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _processes(workers: int) -> Iterator[Executor]:
    others = set(multiprocessing.active_children())
    # TensorFlow does not survive a fork.
    with _Processes(workers, multiprocessing.get_context("spawn"), _start_worker) as pool:
        try:
            yield pool
        except BrokenProcessPool:
            raise UserError(
                "A worker process died, most likely for lack of memory. Set workers=1."
            ) from None
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def _start_worker() -> None:
    def die_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=die_with_parent, daemon=True).start()


@contextmanager
def _dask(address: str, workers: int) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError:
        raise UserError('--dask needs the dask extra: in a clone, pip install ".[dask]"') from None

    with ExitStack() as stack:
        # Dask logs tracebacks when its parts close out of turn; real faults reach us as exceptions.
        # `silence_logs` serves only the workers: here, records go past it to Kedro's handler.
        for dask_log in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(dask_log.setLevel, dask_log.level)
            dask_log.setLevel(logging.CRITICAL)
        target: Any = address
        if address == "local":
            local = "127.0.0.1:0"
            target = distributed.LocalCluster(
                host="127.0.0.1",
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,
                dashboard_address=local,
                worker_dashboard_address=local,
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(target)
        try:
            client = distributed.Client(target, timeout=DASK_CONNECT_SECONDS, set_as_default=False)
            stack.enter_context(client)
            log.info("Using the Dask cluster at %s, once it has a worker", client.scheduler.address)
            client.wait_for_workers(1, DASK_WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise UserError(
                f"No Dask scheduler with a worker answers at {address} ({error}). "
                "Check the address, or use --dask local."
            ) from None
        try:
            yield client.get_executor(pure=False)
        except (
            CancelledError,
            distributed.comm.CommClosedError,
            distributed.client.ClosedClientError,
        ):
            raise UserError(
                f"The Dask scheduler at {address} was lost. Start it again, and use --resume."
            ) from None
        except distributed.KilledWorker:
            raise UserError(
                "One task killed several Dask workers. Give them more memory."
            ) from None
