"""Run a server's repeating background jobs."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TypeVar

import structlog

T = TypeVar("T")
Job = Callable[[], Awaitable[object]]

POLL_SECONDS = 0.5


@asynccontextmanager
async def repeating(jobs: Mapping[str, Job]) -> AsyncIterator[None]:
    """Run each of `jobs` again and again in the background, until the block ends.

    Each job has its own task, so a job that waits or fails delays no other. The keys name the jobs
    in the log.
    """
    tasks = [asyncio.create_task(_repeat(name, job)) for name, job in jobs.items()]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def in_thread(job: Callable[..., T], *arguments: object) -> T:
    """Run `job(*arguments)` in a thread and return its result.

    If the caller is cancelled, this still waits for the thread, which cannot be stopped and may be
    using a database that is about to be closed.
    """
    running = asyncio.ensure_future(asyncio.to_thread(job, *arguments))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


def log_failure(job: str, error: Exception) -> None:
    """Log that a background job failed, with the error's type but not its message."""
    structlog.get_logger().error(
        "a background job failed, and will be tried again", job=job, cause=type(error).__name__
    )


async def _repeat(name: str, job: Job) -> None:
    """Run `job` for ever, with a short pause between runs. Log only the first failure in a row."""
    was_failing = False
    while True:
        try:
            await job()
            was_failing = False
        except Exception as error:
            if not was_failing:
                log_failure(name, error)
            was_failing = True
        await asyncio.sleep(POLL_SECONDS)
