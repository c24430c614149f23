"""Work that a server does by itself, between requests."""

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
    """Each in a loop of its own, so that one which waits or fails holds up no other."""
    tasks = [asyncio.create_task(_repeat(name, job)) for name, job in jobs.items()]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def in_thread(job: Callable[..., T], *arguments: object) -> T:
    """A thread cannot be cancelled, so it is waited for: the database is closed next."""
    running = asyncio.ensure_future(asyncio.to_thread(job, *arguments))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


def log_failure(job: str, error: Exception) -> None:
    structlog.get_logger().error(
        "a background job failed, and will be tried again", job=job, cause=type(error).__name__
    )


async def _repeat(name: str, job: Job) -> None:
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
