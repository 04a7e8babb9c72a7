"""Reading a policy's files only when they are whole, and a gate that follows them as they change.

Half of a policy may be valid. So a file is taken only once it has stayed the same for a moment, and has no writer.
"""

import os
import stat
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from glob import iglob
from typing import NamedTuple, TypeVar

from callgate.gate import Gate
from callgate.model import PolicyError
from callgate.policy import Document

T = TypeVar("T")

_RETRY_SECONDS = 1.0
_TRIES = 3
_STILL_SECONDS = 0.1
"""How long a file must stay the same."""
_WRITER_SECONDS = 10.0
"""How long a program may keep a file open without writing to it, before it counts as done."""


class _Unfinished(PolicyError):
    """A file of the policy is still being written."""


class _Stamp(NamedTuple):
    inode: int = 0
    size: int = 0
    modified: float = 0
    changed: float = 0
    """Unlike `modified`, no program can set this time back."""


_Stamps = dict[str, _Stamp]


def load_whole(load: Callable[[], list[Document]]) -> list[Document]:
    """Load a policy's documents, again if a file changed meanwhile. This blocks for as long as one is being written.

    Raises:
        PolicyError: `load` raised it.
    """
    while True:
        with suppress(_Unfinished):
            return _whole(load, lambda documents: documents)[0]


class ReloadingGate:
    """Builds a gate again when its policy's file, or one that it extends, has changed. Threads may share it.

    Args:
        build: Makes the gate. What it raises at first is raised here. Later, a policy that is broken or still being
            written leaves the last good gate in force.
        report: Is given one line for each reload, and one for each new problem.
    """

    def __init__(self, build: Callable[[], Gate], report: Callable[[str], object]) -> None:
        self.problem: str | None = None
        """Why the files on disk are not the policy in force, if they are not."""
        self._build, self._report = build, report
        self._lock = threading.Lock()
        self._retry_at = 0.0
        self._gate, self._stamps = self._first()

    def current(self) -> Gate:
        """The gate to decide with now. This costs a `stat` for each file, and blocks while a changed policy loads."""
        with self._lock:
            stamps = _stamps(self._stamps)
            # The cure for a broken policy may be a file that is not watched yet, such as a new one that it extends.
            if stamps != self._stamps or (self.problem and time.monotonic() >= self._retry_at):
                self._reload(stamps)
            return self._gate

    def _first(self) -> tuple[Gate, _Stamps]:
        """There is no good gate to fall back on yet, so wait for a writer."""
        is_reported = False
        while True:
            try:
                return self._load()
            except _Unfinished as error:
                if not is_reported:
                    self._report(f"Waiting for the policy: {error}")
                is_reported = True

    def _reload(self, stamps: _Stamps) -> None:
        try:
            gate, latest = self._load()
        except PolicyError as error:
            self._stamps, self._retry_at = stamps, time.monotonic() + _RETRY_SECONDS
            if str(error) != self.problem:
                state = "not finished" if isinstance(error, _Unfinished) else "broken"
                self._report(f"The last good policy stays in force, because the new one is {state}: {error}")
            self.problem = str(error)
            return
        digest = gate.policy.version.digest
        if self.problem or digest != self._gate.policy.version.digest:
            self._report(f"The policy was reloaded, and is now version {digest}.")
        self._gate, self.problem = gate, None
        # The earlier stamps are kept, since a link may have been pointed at an old file during the load.
        self._stamps = {file: stamps.get(file, stamp) for file, stamp in latest.items()}

    def _load(self) -> tuple[Gate, _Stamps]:
        return _whole(self._build, lambda gate: gate.policy.documents)


def _whole(load: Callable[[], T], documents_of: Callable[[T], Iterable[Document]]) -> tuple[T, _Stamps]:
    """What `load` made of files that stood still while it read them, and their stamps."""
    earlier = None
    for _ in range(_TRIES):
        began = time.time()
        loaded = load()
        stamps = _stamps(_files(documents_of(loaded)))
        # A file's clock may be another machine's, so a second look that finds the same stamps will do as well.
        is_still = stamps == earlier or all(stamp.changed < began - _STILL_SECONDS for stamp in stamps.values())
        recent = [file for file, stamp in stamps.items() if stamp.changed > began - _WRITER_SECONDS]
        if is_still and not _has_writer(recent) and _stamps(stamps) == stamps:
            return loaded, stamps
        earlier = stamps
        time.sleep(_STILL_SECONDS)
    raise _Unfinished(f"{max(stamps, key=lambda file: stamps[file].changed)} is still being written.")


def _files(documents: Iterable[Document]) -> list[str]:
    """Each file under the name that it was opened by, so that a link which is pointed elsewhere counts as a change."""
    return [os.path.abspath(document.name) for document in documents if document.path and not document.is_pack]


def _has_writer(files: list[str]) -> bool:
    """Whether a process has one of these files open for writing. Only Linux shows that, for the same user."""
    if not files:
        return False
    paths = set(map(os.path.realpath, files))
    for link in iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if os.readlink(link) in paths and os.lstat(link).st_mode & stat.S_IWUSR:
                return True
    return False


def _stamps(files: Iterable[str]) -> _Stamps:
    return {file: _stamp(file) for file in files}


def _stamp(file: str) -> _Stamp:
    try:
        status = os.stat(file)
    except OSError:
        return _Stamp()
    return _Stamp(status.st_ino, status.st_size, status.st_mtime, status.st_ctime)
