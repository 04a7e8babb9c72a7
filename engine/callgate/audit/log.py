"""An audit's records in a decision log. A new audit of a transcript takes the place of the one before."""

import hashlib
import os
import shutil
import tempfile
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from callgate.formats.plain import encodable
from callgate.rollout.bounded import keep_latest

_LABEL = "callgate.audit"
"""Marks a record as an audit's, with a digest of its transcript's real path."""
_MAX_ROLLOUTS = 2**16
"""More than an audit has open at once."""


class _Record(msgspec.Struct):
    rollout: str
    labels: dict[str, str] = {}


_decode_record = msgspec.json.Decoder(_Record).decode


def labels_for(file: str) -> dict[str, str]:
    """The labels of a transcript's rollouts."""
    digest = hashlib.sha256(os.fsencode(os.path.realpath(file))).hexdigest()[:16]
    return {"transcript": encodable(file), _LABEL: digest}


class EarlierLog:
    """A log as it is before an audit. Nothing leaves it until its replacement is written."""

    def __init__(self, folder: Path) -> None:
        self._sizes = {path: size for path in folder.expanduser().glob("*.jsonl") if (size := _audited_bytes(path))}

    def remove(self, transcripts: Iterable[str]) -> int:
        """Take out the records that these transcripts had, and return how many there were. All others stay.

        Raises:
            OSError: A file of the log cannot be replaced.
        """
        digests = {labels_for(file)[_LABEL] for file in transcripts}
        removed = 0
        for path, size in self._sizes.items():
            with suppress(FileNotFoundError):  # Rotation or another audit has taken it.
                removed += _remove_from(path, size, digests)
        return removed


def _audited_bytes(path: Path) -> int:
    """Each process has a file of its own, so one that starts with no audit's record is a gate's, and has none."""
    try:
        with path.open("rb") as lines:
            return path.stat().st_size if _LABEL in _decode_record(lines.readline()).labels else 0
    except (OSError, ValueError, msgspec.DecodeError):
        return 0


def _remove_from(path: Path, size: int, digests: set[str]) -> int:
    """Only the first `size` bytes are earlier. If another audit changes the file meanwhile, it starts again."""
    while any(is_replaced for is_replaced, _ in _marked_lines(path, size, digests)):
        removed, before = 0, path.stat()
        with tempfile.TemporaryDirectory(prefix=".callgate-", dir=path.parent) as scratch:
            draft = Path(scratch, "draft")
            with draft.open("wb") as kept:
                for is_replaced, line in _marked_lines(path, size, digests):
                    if is_replaced:
                        removed += 1
                    else:
                        kept.write(line)
            shutil.copymode(path, draft)
            if path.stat().st_size != before.st_size:
                continue
            if draft.stat().st_size:
                draft.replace(path)
            else:
                path.unlink()
        return removed
    return 0


def _marked_lines(path: Path, size: int, digests: set[str]) -> Iterator[tuple[bool, bytes]]:
    """Each line, and whether it is to go. A result has no labels, so it goes with its rollout."""
    rollouts: OrderedDict[str, None] = OrderedDict()
    is_replaced = False
    with path.open("rb") as lines:
        for line in lines:
            # An audit that was killed may leave half a line, which goes with the line before.
            with suppress(ValueError, msgspec.DecodeError):
                record = _decode_record(line)
                if record.labels.get(_LABEL) in digests:
                    keep_latest(rollouts, record.rollout, None, _MAX_ROLLOUTS)
                is_replaced = record.rollout in rollouts
            yield is_replaced and size > 0, line
            size -= len(line)
