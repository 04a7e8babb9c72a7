"""A log folder as one process writes it: a file of its own to append to, and documents that are saved once."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from threading import RLock
from weakref import WeakSet, finalize

Documents = dict[str, Callable[[], bytes]]
"""What makes the content of each, by its path in the folder."""

_APPEND_TO_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND | getattr(os, "O_BINARY", 0)


class Folder:
    """The folder `path`. It is made, and the file in it opened, at the first `append`."""

    _lock: RLock
    _file: int | None
    _name: str
    _identity: os.stat_result
    _saved: set[str]
    _torn: bool
    """The file ends in part of a line, which the next record must not be joined to."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._close: Callable[[], object] = lambda: None
        self._start_anew()
        _folders.add(self)

    def append(self, lines: bytes, documents: Documents | None = None) -> None:
        """Hand whole lines to the system in one write, so that they outlive the process however it ends.

        `documents` are those that the lines refer to. Each is saved first, if it is not there yet.
        """
        with self._lock:
            if not self._file_is_in_place():
                self._open()
            assert self._file is not None
            if documents and not self._saved.issuperset(documents):
                self._save(documents)
            if self._torn:
                lines = b"\n" + lines
            written = os.write(self._file, lines)
            while written < len(lines):
                self._torn = True
                written += os.write(self._file, lines[written:])
            self._torn = False

    def _file_is_in_place(self) -> bool:
        """Rotation moves, deletes or replaces the file, and whatever was written to it after that would be lost."""
        try:
            return self._file is not None and os.path.samestat(os.stat(self._name), self._identity)
        except OSError:
            return False

    def _open(self) -> None:
        self._file = None
        self._close()
        os.makedirs(self._path, 0o700, exist_ok=True)
        name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.getpid()}-{os.urandom(4).hex()}.jsonl"
        self._name = os.path.join(self._path, name)
        file = os.open(self._name, _APPEND_TO_NEW, 0o600)
        self._close = closer = finalize(self, os.close, file)
        closer.atexit = False  # An exit handler may still decide a call.
        self._identity = os.fstat(file)
        self._saved = set()
        self._torn = False
        self._file = file

    def _save(self, documents: Documents) -> None:
        if len(self._saved) > 4096:
            self._saved.clear()
        for name, content in documents.items():
            path = os.path.join(self._path, name)
            if not os.path.exists(path):
                _write_whole(path, content())
            self._saved.add(name)

    def _start_anew(self) -> None:
        self._close()
        self._file = None
        self._lock = RLock()


def _write_whole(path: str, content: bytes) -> None:
    """Other processes save the same document at the same time, and a reader must never see half of it."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(os.open(draft, _APPEND_TO_NEW, 0o600), "wb") as file:
            file.write(content)
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.remove(draft)


folder_at = lru_cache(maxsize=32)(Folder)
"""Gates with the same folder share a file: a worker may unpickle a gate for each task."""

_folders: WeakSet[Folder] = WeakSet()


def _after_fork() -> None:
    for folder in _folders:
        folder._start_anew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
