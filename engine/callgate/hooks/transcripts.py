"""Finding entries in a host's transcript, which says what its events leave out."""

import json
import mmap
from collections.abc import Iterator
from contextlib import suppress


def entries_with(path: str | None, word: str | None, *, last_bytes: int | None = None) -> Iterator[object]:
    """The entries that have this word as a key or a value, the latest first. An unreadable file has none."""
    text = json.dumps(word).encode()
    with (
        suppress(OSError, ValueError),
        open(path or "", "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        end = len(content)
        start = 0 if last_bytes is None else max(0, end - last_bytes)
        while (found := content.rfind(text, start, end)) >= 0:
            end = content.rfind(b"\n", 0, found) + 1
            content.seek(end)
            with suppress(ValueError, RecursionError):
                yield json.loads(content.readline())
