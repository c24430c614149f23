"""Share the parsing of many notes among the processors."""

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
# All threads share the environment, which is changed while a worker starts.
_STARTING = threading.Lock()


class Workers(ProcessPoolExecutor):
    """Processes that import nothing from the working directory, and end when this one does."""

    def __init__(self, count: int) -> None:
        with _STARTING, safe_python_path():
            super().__init__(count, get_context("spawn"), _start_worker)

    def submit(self, job: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        with _STARTING, safe_python_path():
            return super().submit(job, *args, **kwargs)


def _start_worker() -> None:
    # Ctrl-C is for the main process to handle. Parsing makes many objects and few cycles.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(500_000)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)
