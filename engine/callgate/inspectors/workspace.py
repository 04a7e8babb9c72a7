"""Where an agent may work, and where a path really leads."""

import os
import stat
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from callgate.inspectors.facts import InspectError
from callgate.inspectors.values import listed_var

MAX_PATH = 4096
_MAX_LINKS = 40


class Workspace:
    """Lives for one call, since links and the working directory change between calls."""

    def __init__(self, vars: Mapping[str, Any]) -> None:
        given = listed_var(vars, "workspace")
        if given == () or "\0" in "".join(given or ()):
            raise InspectError("`workspace` must name at least one directory")
        self.roots = [normalize(os.path.abspath(os.path.expanduser(root))) for root in given or (".",)]
        if not isinstance(cwd := vars.get("cwd") or ".", str) or "\0" in cwd:
            raise InspectError("`cwd` must be a directory")
        self.start = self.roots[0] if cwd == "." else normalize(join(self.roots[0], os.path.expanduser(cwd)))
        """Where relative paths start."""
        self._links: dict[str, str | None] = {}

    @cached_property
    def real_roots(self) -> list[str]:
        return [self.follow(root) for root in self.roots]

    def relative(self, path: str) -> str | None:
        """A normalized path from the first root that holds it, or None if it is outside."""
        for root in (*self.roots, *self.real_roots):
            if path == root:
                return "."
            if path.startswith(prefix := root.rstrip("/") + "/"):
                return path[len(prefix) :]
        return self._through_link(path)

    def _through_link(self, path: str) -> str | None:
        """What follows a link to a root. A user who opened the project as `~/code/app` goes on calling it that."""
        folder = ""
        for name in path.split("/")[1:]:
            folder = f"{folder}/{name}"
            if self._link(folder) is None:
                break
            if self.follow(folder) in self.real_roots:
                return path[len(folder) + 1 :] or "."
        return None

    def follow(self, path: str) -> str:
        """An absolute path with its links followed.

        `os.path.realpath` asks the disk about every name, even below one that does not exist, and
        gives up quietly on a loop.
        """
        pending = path.split("/")[::-1]
        found, missing, links = "", list[str](), 0
        while pending:
            name = pending.pop()
            if name in ("", "."):
                continue
            if name == "..":
                if missing:
                    missing.pop()
                else:
                    found = found.rpartition("/")[0]
            elif missing or (target := self._link(f"{found}/{name}")) is None:
                missing.append(name)
            elif not target:
                found = f"{found}/{name}"
            elif (links := links + 1) > _MAX_LINKS:
                raise InspectError("a path leads into a loop of symbolic links")
            else:
                found = "" if target.startswith("/") else found
                pending += target.split("/")[::-1]
        return "/".join((found, *missing)) or "/"

    def _link(self, path: str) -> str | None:
        """A link's target, nothing for any other file, and None where there is no file."""
        if path not in self._links:
            try:
                self._links[path] = os.readlink(path) if stat.S_ISLNK(os.lstat(path).st_mode) else ""
            except (OSError, ValueError):
                self._links[path] = None
        return self._links[path]


def normalize(path: str) -> str:
    """An absolute path without `.`, `..` or repeated slashes. POSIX would keep two at the start."""
    return "/" + os.path.normpath(path).lstrip("/")


def join(directory: str, path: str) -> str:
    return path if path.startswith("/") else f"{directory}/{path}"
