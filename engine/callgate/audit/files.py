"""Finding the files that may be transcripts."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from callgate.audit.claude_code import subagent_files
from callgate.logs import LeftOut

_is_transcript_name = re.compile(
    r"(?!\._).*\.(?:eval|(?:jsonl?|ndjson)(?:\.(?:gz|bz2|xz|zst))?)", re.I | re.S
).fullmatch


def find_files(paths: Iterable[str], left_out: list[LeftOut]) -> list[str]:
    """The files that are named, and those under the folders that may be transcripts, each once.

    Raises:
        OSError: A path does not exist.
    """
    found: dict[str, str] = {}
    for path in paths:
        os.stat(path)
        for file in _under(path, left_out) if os.path.isdir(path) else [path]:
            found.setdefault(os.path.realpath(file), file)
    for file in list(found.values()):
        for own in subagent_files(file):
            found.pop(os.path.realpath(own), None)
    return list(found.values())


def _under(root: str, left_out: list[LeftOut]) -> Iterator[str]:
    def note(error: OSError) -> None:
        left_out.append(unread(error.filename, error))

    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=note, followlinks=True):
        if (target := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(target)
        subfolders.sort()
        # Claude Code keeps a note on each sub-agent beside its transcript.
        wanted = (name for name in sorted(names) if _is_transcript_name(name) and not name.endswith(".meta.json"))
        yield from (os.path.join(folder, name) for name in wanted)


def size_of(path: str) -> int:
    """A file's bytes, or 0 if it has gone."""
    with suppress(OSError):
        return os.path.getsize(path)
    return 0


def unread(path: str, error: OSError) -> LeftOut:
    """The notice for a file that gave this error."""
    return LeftOut(path, f"it cannot be read ({error.strerror})" if error.strerror else str(error))
