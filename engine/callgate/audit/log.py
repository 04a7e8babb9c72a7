"""An audit's records in a decision log. A new audit of a transcript takes the place of the one before."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from callgate.formats.plain import encodable

_LABEL = "callgate.audit"
"""Marks a record as an audit's, with a digest of its transcript's real path."""


class _Record(msgspec.Struct):
    kind: str
    labels: dict[str, str] = {}


_decode_record = msgspec.json.Decoder(_Record).decode


def labels_for(file: str) -> dict[str, str]:
    """The labels of a transcript's rollouts."""
    digest = hashlib.sha256(os.fsencode(os.path.realpath(file))).hexdigest()[:16]
    return {"transcript": encodable(file), _LABEL: digest}


def remove_earlier_audits(folder: Path, files: Iterable[str]) -> int:
    """Take the records of these transcripts out of a log, and return how many there were. All others stay.

    Raises:
        OSError: A file of the log cannot be read or replaced.
    """
    digests = {labels_for(file)[_LABEL] for file in files}
    return sum(_remove_from(path, digests) for path in sorted(folder.expanduser().glob("*.jsonl")))


def _remove_from(path: Path, digests: set[str]) -> int:
    # Each process has a file of its own, so one that starts with no audit's record is a live gate's.
    first = next(_lines_by_audit(path), None)
    if first is None or first[0] is None:
        return 0
    removed = 0
    with tempfile.TemporaryDirectory(prefix=".callgate-", dir=path.parent) as scratch:
        draft = Path(scratch, "draft")
        with draft.open("wb") as kept:
            for digest, line in _lines_by_audit(path):
                if digest in digests:
                    removed += 1
                else:
                    kept.write(line)
        if not draft.stat().st_size:
            path.unlink()
        elif removed:
            shutil.copymode(path, draft)
            draft.replace(path)
    return removed


def _lines_by_audit(path: Path) -> Iterator[tuple[str | None, bytes]]:
    """Each line with its `_LABEL`. A result has no labels, and is of the same transcript as the line before."""
    digest = None
    with path.open("rb") as lines:
        for line in lines:
            try:
                record = _decode_record(line)
                if record.kind != "result":
                    digest = record.labels.get(_LABEL)
            except (ValueError, msgspec.DecodeError):
                pass  # An audit that was killed may leave half a line, which goes with the rest of its records.
            yield digest, line
