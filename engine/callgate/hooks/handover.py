"""Handing a hook's command line to the resident process, and starting one if there is none.

This is all that runs for most tool calls, so it imports only what is built into the interpreter or nearly so.

The resident process speaks first, and only then is it sent the request. Until then the call can be judged here instead.
Afterwards it may have been counted, so it is never judged a second time: if no answer comes, it is blocked.

There is one resident process for each user and installation. A call is judged without it on Windows, when OpenTelemetry
is set up, when others can enter its socket's folder, and when it is not ready within a quarter of `--timeout`.
"""

import _socket
import _thread
import io
import marshal
import os
import sys
import time

BLOCK = 2
"""The exit status on which every host refuses the call."""
TIMEOUT_SECONDS = 20.0
IDLE_VARIABLE = "CALLGATE_HOOK_IDLE"

_IDLE_SECONDS = 600.0
_SHARE_FOR_GREETING = 0.25
_SERVE = "from callgate.hooks.resident import serve; serve('callgate.cli')"


def hand_over(arguments: list[str]) -> None:
    """Have the resident process run this command line, and exit as it says.

    Returns only if the resident process was told nothing. Standard input can then be read from its start.
    """
    idle_seconds = _number(os.environ.get(IDLE_VARIABLE), _IDLE_SECONDS)
    if not idle_seconds or not _can_move(arguments):
        return
    seconds = _timeout(arguments)
    _thread.start_new_thread(_give_up_after, (seconds,))
    event = sys.stdin.buffer.read()
    sys.stdin = io.TextIOWrapper(io.BytesIO(event))
    try:
        request = marshal.dumps((arguments, os.getcwdb(), dict(os.environb), event, seconds))
        connection = _greeted_connection(seconds * _SHARE_FOR_GREETING, idle_seconds)
    except OSError:
        return
    try:
        send(connection, request)
        status, out, err = marshal.loads(receive(connection))
    except (OSError, EOFError):
        _exit(BLOCK, b"", b"callgate: the resident process ended before it answered. Try the call again.\n")
    _exit(status, out, err)


def identity() -> bytes:
    """What two processes must share for one to judge in the other's place: the code, and a view of the machine."""
    spaces = [os.readlink(link) for link in ("/proc/self/ns/mnt", "/proc/self/ns/net") if os.path.islink(link)]
    code = sys.prefix, sys.version, __file__, sys.getfilesystemencoding()
    return ascii((code, os.uname().nodename, os.stat("/").st_ino, spaces)).encode()


def send(connection: _socket.socket, message: bytes) -> None:
    """Send one message. Raises `OSError` if the other side has gone."""
    connection.sendall(len(message).to_bytes(8) + message)


def receive(connection: _socket.socket) -> bytes:
    """The next whole message. Raises `OSError` if the other side has gone."""
    return _read(connection, int.from_bytes(_read(connection, 8)))


def _read(connection: _socket.socket, size: int) -> bytes:
    parts = []
    while size:
        if not (part := connection.recv(min(size, 1 << 20))):
            raise ConnectionResetError
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def _can_move(arguments: list[str]) -> bool:
    """Whether another process would do with this command line just what this one would."""
    if os.name != "posix" or sys.stdin is None or sys.stdin.isatty() or {"-h", "--help"} & {*arguments}:
        return False
    names_own_file = any("/dev/" in argument or "/proc/" in argument for argument in arguments)
    has_telemetry = "opentelemetry" in sys.modules or any(name.startswith("OTEL_PYTHON_") for name in os.environ)
    return not names_own_file and not has_telemetry


def _timeout(arguments: list[str]) -> float:
    words = [word for argument in arguments for word in argument.split("=", 1)]
    given = [words[place + 1] for place, word in enumerate(words[:-1]) if word == "--timeout"]
    return _number(given[-1] if given else None, TIMEOUT_SECONDS)


def _number(text: str | None, default: float) -> float:
    return float(text) if text and text.replace(".", "", 1).isdecimal() else default


def _give_up_after(seconds: float) -> None:
    """When a host's own time runs out, it lets the call run."""
    time.sleep(seconds)
    _exit(BLOCK, b"", f"callgate: no decision within {seconds:g} seconds.\n".encode())


def _exit(status: int, out: bytes, err: bytes) -> None:
    try:
        for stream, data in (sys.stdout, out), (sys.stderr, err):
            stream.buffer.write(data)
            stream.flush()
    except BaseException:
        status = BLOCK
    os._exit(status)


def _greeted_connection(patience: float, idle_seconds: float) -> _socket.socket:
    """Raises `OSError` if no resident process is ready in time. The next call then starts another."""
    expected, here = identity(), os.getcwd()
    # A remainder by a prime serves as a hash, since loading a module with a real one would slow every call.
    name = f"{int.from_bytes(expected) % (2**61 - 1):x}.socket"
    # A socket's address holds about a hundred bytes, which a whole path may exceed.
    os.chdir(_private_folder())
    try:
        connection = _connect(name, patience, idle_seconds)
        try:
            if receive(connection) != expected:
                raise ConnectionRefusedError
        except OSError as error:
            connection.close()
            if isinstance(error, TimeoutError):
                os.unlink(name)
            raise
    finally:
        os.chdir(here)
    connection.settimeout(None)
    return connection


def _private_folder() -> str:
    """Beside the user's store, which the `coding_agent` pack guards. Whoever can write here can answer for the hook."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    if not os.path.isabs(state):
        raise FileNotFoundError(state)
    folder = f"{state}/callgate/resident"
    if not os.path.isdir(folder):
        for path in os.path.dirname(folder), folder:
            os.makedirs(path, 0o700, exist_ok=True)
    return folder


def _connect(name: str, patience: float, idle_seconds: float) -> _socket.socket:
    folder = os.stat(".")
    if folder.st_uid != os.geteuid() or folder.st_mode & 0o077:
        raise PermissionError
    connection = _socket.socket(_socket.AF_UNIX)
    connection.settimeout(patience)
    try:
        connection.connect(name)
        return connection
    except ConnectionRefusedError:
        os.unlink(name)  # Its process was killed.
    except FileNotFoundError:
        pass
    _start(name, idle_seconds)
    connection.close()
    connection = _socket.socket(_socket.AF_UNIX)
    connection.settimeout(patience)
    connection.connect(name)
    return connection


def _start(name: str, idle_seconds: float) -> None:
    """The socket is made here and passed on. So of calls that race only one starts a process, and all wait for it."""
    import errno
    import subprocess

    listener = _socket.socket(_socket.AF_UNIX)
    try:
        listener.bind(name)
        listener.listen(128)
        settings = os.path.abspath(name), str(os.stat(name).st_ino), str(idle_seconds)
        subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE, *settings],
            stdin=listener.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
    finally:
        listener.close()
