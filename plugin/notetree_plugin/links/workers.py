"""A pool of worker processes, for parsing many notes in parallel."""

import gc
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context, parent_process
from typing import ParamSpec, TypeVar

from notetree_plugin.settings.programs import safe_python_path

P = ParamSpec("P")
T = TypeVar("T")
# Starting a worker briefly changes the environment variables, which all threads share.
_STARTING = threading.Lock()


class Workers(ProcessPoolExecutor):
    """A process pool whose workers exit with their parent.

    They never import from the working directory.
    """

    def __init__(self, count: int) -> None:
        with _STARTING, safe_python_path():
            super().__init__(count, get_context("spawn"), _start_worker)

    def submit(self, job: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Schedule `job` in the pool.

        A worker that this starts cannot import from the working directory.
        """
        with _STARTING, safe_python_path():
            return super().submit(job, *args, **kwargs)


def _start_worker() -> None:
    """Set up a worker process: ignore Ctrl-C, collect garbage rarely, and exit with the parent."""
    # Ctrl-C is for the main process to handle. Parsing makes many objects and few cycles.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(500_000)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Block until the parent process has ended, and then exit this worker process."""
    if parent := parent_process():
        parent.join()
        os._exit(1)
