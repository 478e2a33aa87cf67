"""Measures a running command against its resource limits.

Measurement needs no cgroup and no privilege. `RLIMIT_AS` is no alternative: it applies to each
process separately, and counts the address ranges that Node, Go and the JVM reserve but never use.
"""

import os
import shutil
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import Self

import psutil

lazy from specrail.sandbox.resource_limits import MEGABYTE, ResourceLimits, describe_violation

POLL_SECONDS = 0.05
# The time between routine directory scans, as a multiple of the duration of the last scan.
_SCAN_INTERVAL_FACTOR = 20
# An empty file uses an inode, so it must count as well.
_MIN_FILE_BYTES = 4096


class ResourceMonitor:
    """A context manager to enter before the command starts, and exit after it has ended."""

    def __init__(self, limits: ResourceLimits, writable: Iterable[Path]) -> None:
        self.violation = ""
        """The message for the first limit that was exceeded."""
        self._directories = [path for path in writable if path.is_dir()]
        self._memory_mb = limits.get_memory_mb()
        self._max_processes = limits.get_max_processes()
        self._disk_mb = limits.get_disk_mb(self._directories)
        self._max_disk_bytes = self._disk_mb * MEGABYTE
        self._processes: Collection[psutil.Process] = ()
        self._stopped = Event()
        # A scan of a large worktree must not delay the memory and process checks.
        self._disk_thread = Thread(target=self._monitor_disk, daemon=True)

    def __enter__(self) -> Self:
        self._initial_free_bytes = self._get_free_bytes()
        self._initial_disk_bytes = self._measure_disk_bytes()
        self._disk_thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._disk_thread.join()
        self._processes = ()
        self._check_disk()

    def check_processes(self, processes: Collection[psutil.Process]) -> None:
        """Check `processes`, the command's current processes, against the count and memory
        limits.
        """
        self._processes = processes
        if len(processes) > self._max_processes or _count_threads(processes) > self._max_processes:
            self._record_violation("processes", self._max_processes)
        elif _is_over_memory_limit(processes, self._memory_mb * MEGABYTE):
            self._record_violation("memory_mb", self._memory_mb)

    def _record_violation(self, setting: str, limit: int) -> None:
        self.violation = self.violation or describe_violation(setting, limit)

    def _monitor_disk(self) -> None:
        """Scan at intervals, and immediately if the free space drops by the remaining allowance."""
        next_scan = time.monotonic() + POLL_SECONDS * _SCAN_INTERVAL_FACTOR
        free_bytes_threshold = self._initial_free_bytes - self._max_disk_bytes
        while not self._stopped.wait(POLL_SECONDS):
            started, free_bytes = time.monotonic(), self._get_free_bytes()
            if started >= next_scan or free_bytes < free_bytes_threshold:
                free_bytes_threshold = free_bytes - self._check_disk()
                duration = max(time.monotonic() - started, POLL_SECONDS)
                next_scan = started + duration * _SCAN_INTERVAL_FACTOR

    def _check_disk(self) -> int:
        """Return the number of bytes that the command may still write."""
        growth = self._measure_disk_bytes() - self._initial_disk_bytes
        if growth > self._max_disk_bytes:
            self._record_violation("disk_mb", self._disk_mb)
        return self._max_disk_bytes - growth

    def _get_free_bytes(self) -> int:
        free_by_device = {}
        for path in self._directories:
            with suppress(OSError):
                free_by_device[path.stat().st_dev] = shutil.disk_usage(path).free
        return sum(free_by_device.values())

    def _measure_disk_bytes(self) -> int:
        statuses = (*_stat_tree(self._directories), *_stat_unlinked_files(self._processes))
        sizes = {
            (status.st_dev, status.st_ino or index): _get_allocated_bytes(status)
            for index, status in enumerate(statuses)  # `st_ino` is 0 on Windows.
        }
        return sum(sizes.values())


def _count_threads(processes: Iterable[psutil.Process]) -> int:
    thread_count = 0
    for process in processes:
        with suppress(psutil.Error):
            thread_count += process.num_threads()
    return thread_count


def _is_over_memory_limit(processes: Iterable[psutil.Process], max_bytes: int) -> bool:
    sizes = {}
    for process in processes:
        with suppress(psutil.Error):
            sizes[process] = process.memory_info().rss
    if sum(sizes.values()) <= max_bytes:
        return False
    # RSS counts a shared page once in each process. PSS does not, but is slower to read.
    for process, resident_bytes in sizes.items():
        try:
            sizes[process] = getattr(process.memory_full_info(), "pss", resident_bytes)
        except psutil.NoSuchProcess:
            sizes[process] = 0
        except psutil.AccessDenied:
            continue
    return sum(sizes.values()) > max_bytes


def _stat_tree(directories: Iterable[Path]) -> Iterator[os.stat_result]:
    """Stat every entry without following symlinks, skipping those deleted during the scan."""
    pending = list(map(str, directories))
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    yield entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)


def _stat_unlinked_files(processes: Iterable[psutil.Process]) -> Iterator[os.stat_result]:
    """Stat open files that have no name, such as pytest's capture files. This needs Linux."""
    for process in processes:
        with suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):
                    status = descriptor.stat()
                    if stat.S_ISREG(status.st_mode) and status.st_nlink == 0:
                        yield status


def _get_allocated_bytes(status: os.stat_result) -> int:
    allocated = status.st_blocks * 512 if hasattr(status, "st_blocks") else status.st_size
    return max(allocated, _MIN_FILE_BYTES)
