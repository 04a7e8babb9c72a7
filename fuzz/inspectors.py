"""Fuzzes one inspector against a second witness. From the project's root:

    python -m fuzz.inspectors shell -runs=100000      # or paths, urls, sql

Only `InspectError` may come out, and what an inspector reports must hold for bash, the file system, urllib or SQLite.
"""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

from callgate.inspectors import INSPECTORS, LEFT_IN, InspectError
from fuzz.dice import damage_text, fuzz
from tests.inspectors.corpus import cases, load

# Only these reach bash. They name no program that exists, and no file outside a scratch folder.
FORMS = (
    *("@ ; @", "@ && @", "@ || @", "@ | @", "@\n@", "( @ )", "{ @; }", "! @", "time @", "@ > out", "command @"),
    *("if @; then @; else @; fi", "for v in aa bb; do @; done", "case aa in bb) @;; *) @;; esac", "ff() { @; }; ff"),
    *("aa $(@)", 'aa "$(@)"', "aa `@`", "aa <(@)", "v=$(@)", "aa ${u:-$(@)}", 'aa "${u:-`@`}"', "[[ $(@) == a ]]"),
    *("aa <<E\n$(@)\nE\n@", "aa <<'E'\n$(@)\nE\n@", "aa <<< $(@)", "aa $(( $(@) + 1 ))", "eval '@'", "trap '@' EXIT"),
    *("v=bb; @", "v=cc @", "aa # @\n@", "w=($(@))", "export v=dd; @", "read v <<< ee; @"),
)
LEAVES = ("aa", "bb -x", "c\\c", "'d'd", '"ee"', "$v", '"$v"', "${v}x", "$'\\x61b'", "{aa,bb}", "a\\\nb", "x=1 cc")
SHELL_PIECES = (*"\"'`\\$(){}[]<>|;#!=\n\t *?", "$(", "${", "((", "))", "<<", "\\\n", "\r", " in ", "E", "$'")
RECORDER = 'FUNCNEST=4; command_not_found_handle() { printf "%s\\0" "$1" >&9; return $((RANDOM % 2)); }; RANDOM=1\n'

PATH_PIECES = ("..", ".", "", "a", "real", "out", "in", "up", "loop", "~", " ", "é", "app", "\0", "\ud800")
URL_PIECES = (*"@\\/:?#%[].\t\n 。０ß\0", "%2e", "0x7f", "localhost", "::", "//", "127.0.0.1", "xn--")
SQL_PIECES = (*"'\"`;()[]\\\n\r#$", "--", "/*", "*/", " INTO t ", "; DELETE FROM t", " WITH d AS (SELECT 1) ", " x'")
SQLITE_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


def samples(*groups):
    return [value for group in groups for value, _ in cases(group) if isinstance(value, str) and value]


COMMANDS = samples(load("shell_ordinary"), load("shell_rejected"), load("files_in_commands"), load("destructive"))
URLS = samples(load("network"))
STATEMENTS = samples(*load("sql").values())
DIALECTS = ["sqlite"] * 4 + list(load("sql"))


def script(dice, depth):
    return re.sub("@", lambda _: script(dice, depth - 1), dice.choice(FORMS)) if depth else dice.choice(LEAVES)


def started_by_bash(text):
    with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile() as record:
        command = [shutil.which("bash"), "--norc", "-c", f"exec 9>>{record.name}; PATH={folder}; {RECORDER}{text}"]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(command, cwd=folder, env={}, input=b"", capture_output=True, timeout=5)
        return set(record.read().decode(errors="replace").split("\0"))


def shell(dice):
    if dice.randrange(2):
        # Real commands are only ever read.
        (Path(SCRATCH.name) / ".env").write_text("KEY=a\n")
        vars = {"workspace": SCRATCH.name, LEFT_IN: dice.choice([(), (), ("/srv", "/tmp"), ("${...}",)])}
        INSPECTORS["shell"].read(damage_text(dice, dice.choice(COMMANDS), SHELL_PIECES), vars)
        return "read"
    text = damage_text(dice, script(dice, dice.randint(1, 3)), SHELL_PIECES)
    commands = INSPECTORS["shell"].read(text, {})
    if not all(command.known for command in commands):
        return "unknown program"
    reported = {command.program for command in commands}
    # `time -v` is read as the program that other shells start.
    # The carriage return of a CRLF is read as a blank.
    missed = [name for name in started_by_bash(text) - reported if name.removesuffix("\r") not in {"", *reported}]
    assert not missed or "time" in reported, text
    return "checked"


def paths(dice):
    workspace = Path(SCRATCH.name).resolve() / "app"
    if not workspace.exists():
        (workspace / "real" / "a").mkdir(parents=True)
        for name, target in {"out": workspace.parent, "in": "real/a", "real/up": "../..", "loop": "loop"}.items():
            (workspace / name).symlink_to(target)
    text = "/".join(dice.choice(PATH_PIECES) for _ in range(dice.randint(1, 7)))
    [path] = INSPECTORS["paths"].read(text, {"workspace": str(workspace)})
    if path.outside:
        return "read"
    for reading in workspace / text, os.path.normpath(workspace / text):
        assert Path(os.path.realpath(reading)).is_relative_to(workspace), text
    return "checked"


def urls(dice):
    text = damage_text(dice, dice.choice(URLS), URL_PIECES)
    [url] = INSPECTORS["urls"].read(text, {})
    if url.ambiguous or url.scheme not in ("http", "https") or url.host[:1] in ("", "["):
        return "read"
    try:
        host = urlsplit(text.strip()).hostname.encode("idna").decode()
    except ValueError:
        return "read"
    assert host.rstrip(".") == url.host, (text, host)
    return "checked"


def sql(dice):
    text = damage_text(dice, dice.choice(STATEMENTS), SQL_PIECES)
    dialect = dice.choice(DIALECTS)
    statements = INSPECTORS["sql"].read(text, {"sql_dialect": dialect})
    if dialect != "sqlite" or not all(statement.read_only and statement.kind == "select" for statement in statements):
        return "read"
    wanted = set()
    with closing(sqlite3.connect(":memory:")) as database, suppress(sqlite3.Error):
        database.execute("CREATE TABLE t (a, b, id)")
        # Each action is noted and none is carried out, so that the statements after a read are reached too.
        database.set_authorizer(lambda action, *_: wanted.add(action) or sqlite3.SQLITE_IGNORE)
        database.executescript(text)
    assert wanted <= SQLITE_READS, text
    return "checked"


def attempt(dice):
    try:
        return globals()[KIND](dice)
    except InspectError:
        return "refused"


if __name__ == "__main__":
    KIND, SCRATCH = sys.argv.pop(1), tempfile.TemporaryDirectory()
    INSPECTORS[KIND].check({"sql_dialect": "sqlite"})
    fuzz(attempt, "callgate.inspectors")
