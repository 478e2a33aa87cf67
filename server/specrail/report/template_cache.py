"""Stores the compiled templates, whose compilation is most of the cost of a small report."""

from collections.abc import Iterator
from contextlib import contextmanager

from jinja2.bccache import Bucket, BytecodeCache

from specrail_analyzers.cache import DiskCache

_TABLE_NAME = "templates"


@contextmanager
def open_template_cache(disk_cache: DiskCache, variant: object) -> Iterator[BytecodeCache]:
    """Yield a cache for Jinja, and store any new templates after the block.

    Jinja compares each template's source. `variant` must identify its environment's settings.
    """
    saved_table = disk_cache.load(_TABLE_NAME, variant)
    table = dict(saved_table)
    yield _TableCache(table)
    if table != saved_table:
        disk_cache.store(_TABLE_NAME, variant, table)


class _TableCache(BytecodeCache):
    def __init__(self, table: dict[str, bytes]) -> None:
        self._table = table

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.bytecode_from_string(self._table.get(bucket.key, b""))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._table[bucket.key] = bucket.bytecode_to_string()
