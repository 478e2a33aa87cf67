"""Runs a scan in forked processes. Importing a process pool would cost more than it saves."""

import os
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched

from specrail_analyzers.serialization import deserialize, serialize

_SAMPLE_SECONDS = 0.005
# Starting a process and receiving its results must cost much less than it saves.
_MIN_SECONDS_PER_PROCESS = 0.02
_MAX_PROCESS_COUNT = 8
# A batch's index is one byte in the queue, so that reading it is atomic.
_MAX_BATCH_COUNT = 256

_progress: tuple[str, int, int] | None = None


def get_progress() -> tuple[str, int, int] | None:
    """Return the activity, started item count and total of the running `map_in_parallel`."""
    return _progress


def map_in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], activity: str = "Scanning files"
) -> dict[Item, Result]:
    """Return the result of `function` for each of `items`, in their order."""
    global _progress
    batch_size = len(items) // _MAX_BATCH_COUNT + 1
    batches = list(batched(items, batch_size, strict=False))

    def process_batch(index: int) -> dict[Item, Result]:
        global _progress
        _progress = activity, index * batch_size, len(items)
        return {item: function(item) for item in batches[index]}

    results: dict[Item, Result] = {}
    try:
        for batch_results in _process_batches(process_batch, len(batches)):
            results |= batch_results
    finally:
        _progress = None
    # This repeats the items of a failed child, so that their exception is raised here.
    return {item: results[item] if item in results else function(item) for item in items}


@contextmanager
def run_concurrently(function: Callable[[], None]) -> Iterator[None]:
    """Call `function` in a child process during the block, or else in this one after it.

    `function` must be repeatable, and must not need to change the memory of this process.
    """
    can_fork = _get_max_process_count() > 1
    collect_results = _fork_worker(call() for call in [function]) if can_fork else list[None]
    try:
        yield
    finally:
        if not collect_results():
            function()


def _process_batches[Result](
    process_batch: Callable[[int], Result], batch_count: int
) -> list[Result]:
    """Return the results in any order, without those of a child process that failed.

    The duration of the first batches determines whether the others are worth more processes.
    """
    results: list[Result] = []
    start_time = time.process_time()
    for index in range(batch_count):
        if index and (elapsed_seconds := time.process_time() - start_time) > _SAMPLE_SECONDS:
            remaining_seconds = elapsed_seconds / index * (batch_count - index)
            process_count = int(remaining_seconds / _MIN_SECONDS_PER_PROCESS)
            process_count = min(process_count, batch_count - index, _get_max_process_count())
            if process_count > 1:
                with _open_queue(range(index, batch_count)) as indexes:
                    pending = map(process_batch, indexes)
                    collectors = [_fork_worker(pending) for _ in range(1, process_count)]
                    results += pending
                return results + [result for collect in collectors for result in collect()]
        results.append(process_batch(index))
    return results


def _get_max_process_count() -> int:
    # Forking is unsafe in a process with other threads, such as the language server.
    can_fork = hasattr(os, "fork") and threading.active_count() == 1
    return min(os.process_cpu_count() or 1, _MAX_PROCESS_COUNT) if can_fork else 1


@contextmanager
def _open_queue(indexes: range) -> Iterator[Iterator[int]]:
    """Yield an iterator that gives each of `indexes` to only one of the processes that share it.

    Files differ greatly in size, so a fixed partition would leave processes idle.
    """
    read_fd, write_fd = os.pipe()
    with open(write_fd, "wb") as pipe:
        pipe.write(bytes(indexes))
    with open(read_fd, "rb", buffering=0) as queue:
        yield map(ord, iter(lambda: queue.read(1), b""))


def _fork_worker[Result](results: Iterable[Result]) -> Callable[[], list[Result]]:
    """Start a child that evaluates the lazy `results`, and return a function that waits for them.

    That function returns an empty list if the child failed or could not start.
    """
    read_fd, write_fd = os.pipe()
    try:
        pid = os.fork()
    except OSError:
        os.close(read_fd)
        os.close(write_fd)
        return list
    if pid == 0:
        try:
            os.close(read_fd)
            # Pickling each result at once keeps the parent from waiting for all of them at the end.
            payloads = [b"".join(serialize(result)) for result in results]
            with open(write_fd, "wb") as pipe:
                pickle.dump(payloads, pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(write_fd)

    def collect_results() -> list[Result]:
        with open(read_fd, "rb") as pipe:
            output = pipe.read()
        has_succeeded = os.waitpid(pid, 0)[1] == 0
        return list(map(deserialize, pickle.loads(output))) if has_succeeded else []

    return collect_results
