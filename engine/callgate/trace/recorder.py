"""The outlets that get whole records: each record is masked once, and then goes to the log and to every sink."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec

from callgate.model import PolicyVersion
from callgate.tools import Toolset
from callgate.trace.drops import Outlet
from callgate.trace.folder import Documents, folder_at
from callgate.trace.masked_policy import mask_policy
from callgate.trace.masked_record import RecordMasker
from callgate.trace.record import VERSION, Private, Result, SavedPolicy, SavedTools, Turn
from callgate.trace.secrets import secrets_named
from callgate.trace.sinks import Sink

Drop = Callable[[Outlet, Exception, int], None]
"""Told of each loss: the outlet, the error, and the number of records."""

_encode_lines = msgspec.json.Encoder().encode_lines


class Recorder:
    """Records for the gate with this `policy`, in `folder` if there is one, and to `sinks`.

    If the log or a sink fails, `drop` is told and the others go on. A method raises only if no outlet got its records.
    """

    def __init__(self, policy: PolicyVersion, folder: str | None, sinks: Sequence[Sink], drop: Drop) -> None:
        self._policy, self._sinks, self._drop = policy, sinks, drop
        self._folder = folder_at(folder) if folder else None
        self._documents: Documents = {f"policies/{policy.digest}.json": self._saved_policy}

    def turn(self, records: Sequence[Turn], private: Private, tools: Toolset | None) -> None:
        """Record a turn, a lone call or an answer that was judged with `tools`. This adds `private` to `records`."""
        for position, record in enumerate(records):
            self._masker.fill_turn(record, private.decisions[position] if private.decisions else None, private)
        documents = self._documents
        if tools is not None:
            documents = {**documents, f"tools/{tools.digest}.json": lambda: _saved_tools(tools)}
        self._hand_over(records, documents)

    def result(self, record: Result, remembered: Mapping[str, Mapping[str, Any]], sources: Sequence[object]) -> None:
        """Record a result.

        `remembered` has the `key` and `value` that it gave to each name, unmasked. `sources` are what those were
        computed from, such as the call's arguments and the result's JSON: a secret there is masked here too.
        """
        if remembered:
            self._masker.fill_result(record, remembered, sources)
        self._hand_over([record], self._documents)

    def _hand_over(self, records: Sequence[msgspec.Struct], documents: Documents) -> None:
        lines = _as_lines(records)
        if self._folder:
            try:
                self._folder.append(lines, documents)
            except Exception as error:
                self._drop("log", error, len(records))
        for sink in self._sinks:
            for line in lines.splitlines():
                try:
                    sink(msgspec.json.decode(line))
                except Exception as error:
                    self._drop("sinks", error, 1)

    @cached_property
    def _masker(self) -> RecordMasker:
        """It takes milliseconds to make, and a hook's process may record only a result."""
        return RecordMasker(self._policy)

    def _saved_policy(self) -> bytes:
        policy, secrets = self._policy, secrets_named(self._policy.redact)
        rules = {id: replace(rule, text=mask_policy(rule.text, secrets)) for id, rule in policy.rules.items()}
        files = {name: mask_policy(text, secrets) for name, text in policy.files.items()}
        return _as_lines([SavedPolicy(VERSION, policy.digest, policy.stop_on, rules, files)])


def _saved_tools(tools: Toolset) -> bytes:
    return _as_lines([SavedTools(VERSION, tools.digest, tools.definitions)])


def _as_lines(records: Sequence[msgspec.Struct]) -> bytes:
    try:
        return _encode_lines(records)
    except UnicodeEncodeError:
        # A lone surrogate, in a label say. `json` lets it through, to be replaced.
        lines = (json.dumps(msgspec.to_builtins(record), ensure_ascii=False) + "\n" for record in records)
        return "".join(lines).encode(errors="replace")
