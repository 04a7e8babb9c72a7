"""Running an audit's jobs on every core, with their output in the order of the jobs."""

import json
import os
import re
import signal
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import ExitStack, nullcontext
from functools import partial
from multiprocessing import get_context, parent_process
from multiprocessing.sharedctypes import Synchronized
from shutil import copyfileobj
from threading import Thread
from typing import BinaryIO

import msgspec

from callgate.audit.file_audit import Audit, Settings
from callgate.audit.files import find_files, size_of, unread
from callgate.audit.findings import Finding, Tally
from callgate.audit.forks import EarlierTurns
from callgate.audit.jobs import JOB_BYTES, Job, Transcript, identify, jobs_for
from callgate.audit.log import EarlierLog
from callgate.trace.drops import dropped

Progress = Callable[[int, int], None]
"""Told how many bytes have been read, and of how many."""

_PROGRESS_SECONDS = 0.1
_JOBS_FOR_EACH_CORE = 4
_NOT_ASCII = re.compile(rb"[\x80-\xff]+")
_encode = msgspec.json.Encoder().encode


def audit_files(
    paths: Iterable[str],
    settings: Settings,
    *,
    cores: int | None = None,
    output: BinaryIO | None = None,
    progress: Progress | None = None,
) -> Tally:
    """Decide every transcript in these files and folders, and return the totals.

    Args:
        paths: Files, and folders to search.
        settings: What decides, and how.
        cores: How many processes to use at most. By default there is one for each core.
        output: Gets each `Finding` as a line of JSON.
        progress: Called now and then.

    Raises:
        OSError: A path does not exist, or the log cannot be changed. A file that cannot be read is only noted.
    """
    total = Tally(settings.show)
    transcripts = []
    for path in find_files(paths, total.unread):
        try:
            transcripts.append(identify(path))
        except OSError as error:
            total.unread.append(unread(path, error))
    earlier_log = EarlierLog(settings.log) if settings.log else None

    size = sum(size_of(one.path) for one in transcripts)
    if settings.gate.policy.shares_counters or size < JOB_BYTES // 4:
        # Counters that span rollouts live in one process, and little work is not worth another.
        cores = 1
    cores = cores or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)

    def show_progress(done: int) -> None:
        if progress:
            progress(done, size)

    try:
        if cores == 1:
            _run_here(transcripts, settings, total, output, show_progress)
        else:
            _run_in_pool(transcripts, settings, total, output, show_progress, cores)
    except _OutputError as error:
        raise error.args[0] from None
    if earlier_log and not total.lost_records:
        total.replaced_records = earlier_log.remove(total.audited)
    return total


class _OutputError(Exception):
    """Carries an `OSError` of the output past the readers, who would take it for the transcript's."""


def _write(output: BinaryIO, finding: Finding) -> None:
    """It writes only ASCII, so that no control or direction mark of a model's reaches a terminal."""
    line = _encode(finding)
    if not line.isascii():
        line = _NOT_ASCII.sub(_escaped, line)
    try:
        output.write(line + b"\n")
    except OSError as error:
        raise _OutputError(error) from None


def _escaped(characters: re.Match[bytes]) -> bytes:
    return json.dumps(characters[0].decode())[1:-1].encode()


def _run(job: Job, settings: Settings, output: BinaryIO | None, advance: Callable[[int], None]) -> Tally:
    total, lost = Tally(settings.show), dropped().get("log", 0)
    report = partial(_write, output) if output else None
    earlier = EarlierTurns() if len(job.files) > 1 else None
    for file in job.files:
        if earlier:
            earlier.begin(file)
        tally = Tally(settings.show)
        audit = Audit(settings, file, tally, report, advance, earlier)
        try:
            job.work(audit)
        except OSError as error:
            tally.unread.append(unread(file, error))
        audit.catch_up()
        if job.starts_file and (tally.turns or not tally.unread):
            tally.files += 1
        if tally.turns or tally.copied_turns:
            tally.audited.add(file)
        total.merge(tally)
    total.lost_records = dropped().get("log", 0) - lost
    return total


def _run_here(
    transcripts: list[Transcript],
    settings: Settings,
    total: Tally,
    output: BinaryIO | None,
    progress: Callable[[int], None],
) -> None:
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        progress(done)

    for job in jobs_for(transcripts, 1, advance, total.unread):
        total.merge(_run(job, settings, output, advance))


def _run_in_pool(
    transcripts: list[Transcript],
    settings: Settings,
    total: Tally,
    output: BinaryIO | None,
    progress: Callable[[int], None],
    cores: int,
) -> None:
    """Only a few jobs wait at a time, and each writes its findings to a file, so memory stays bounded."""
    processes = get_context()
    done = processes.Value("q", 0)
    running: deque[tuple[Future[Tally], str | None]] = deque()

    def finish_oldest() -> None:
        future, spool = running.popleft()
        while not wait([future], _PROGRESS_SECONDS).done:
            progress(done.value)
        total.merge(future.result())
        progress(done.value)
        if output and spool:
            with open(spool, "rb") as lines:
                copyfileobj(lines, output)
            os.remove(spool)

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="callgate-")) if output else None
        pool = ProcessPoolExecutor(cores, processes, _start_worker, (settings, done))
        stack.callback(pool.shutdown, cancel_futures=True)
        for number, job in enumerate(jobs_for(transcripts, cores, partial(_add, done), total.unread)):
            spool = folder and os.path.join(folder, str(number))
            running.append((pool.submit(_run_in_worker, job, spool), spool))
            if len(running) > _JOBS_FOR_EACH_CORE * cores:
                finish_oldest()
        while running:
            finish_oldest()


_worker: "tuple[Settings, Synchronized[int]]"


def _start_worker(settings: Settings, done: "Synchronized[int]") -> None:
    global _worker
    _worker = settings, done
    # On Ctrl-C a worker ends at once and in silence.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's workers would wait for ever for a command that was killed."""
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _run_in_worker(job: Job, spool: str | None) -> Tally:
    settings, done = _worker
    with open(spool, "wb") if spool else nullcontext() as output:
        return _run(job, settings, output, partial(_add, done))


def _add(done: "Synchronized[int]", size: int) -> None:
    with done.get_lock():
        done.value += size
