"""Keeping the garbage collector out of work that makes many objects and leaves no cycles behind."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Its searches would take a third of the time that a long policy needs to load and compile."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
