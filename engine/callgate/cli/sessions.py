"""What the hook keeps of a session beside its rollout, and the files in which the first release kept sessions."""

import json
import os
import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from callgate.model import StoreError
from callgate.store import Store, default_path


class OldSession(msgspec.Struct):
    """A session as the first release stored it."""

    rollout: dict[str, Any]
    project: str | None = None


def project_of(store: Store, session_id: str, first_seen: str) -> str:
    """The folder that a session started in, for a host that does not say. The agent may have left it since."""
    with store.transaction(f"hook session {session_id}") as rows:
        project = rows.get("project") or os.fsencode(first_seen)
        # Written again, so that it expires no sooner than the rollout.
        rows.put("project", project)
    return os.fsdecode(project)


def old_session_file(folder: Path | None, session_id: str, policy_path: Path | None) -> Path:
    """Where the first release would have kept this session. `folder` is the option `--state`."""
    name = sha256(ascii((session_id, str(policy_path))).encode()).hexdigest()[:32]
    return (folder or default_path().with_name("sessions")).absolute() / f"{name}.session"


def read_old_session(path: Path) -> OldSession | None:
    """None if there is no such file. One that cannot be read raises, since its counts would start again."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as database:
            [(text,)] = database.execute("SELECT state FROM session").fetchall()
        return msgspec.convert(json.loads(text), OldSession)
    except (sqlite3.Error, ValueError) as error:
        if not path.exists():
            return None
        raise StoreError(f"{path}: this session's state cannot be read ({error}). Delete it to start anew.") from None
