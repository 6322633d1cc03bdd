"""Running the steps of a stream at the same time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Produce each item, none of which is None, on another thread while the one before is in use."""
    source, context = iter(items), copy_context()  # The context decides how messages name settings.

    def produce() -> Item | None:
        return context.run(next, source, None)

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(produce)
        while (item := coming.result()) is not None:
            coming = pool.submit(produce)
            yield item


def write_behind(items: Iterable[Item], write: Callable[[Item], None]) -> None:
    """Write each item on another thread while the next is produced. Nothing is written after a failure."""
    pending: deque[Future[None]] = deque()
    with ThreadPoolExecutor(1) as pool:
        for item in items:
            while pending:
                pending.popleft().result()
            pending.append(pool.submit(write, item))
        while pending:
            pending.popleft().result()
