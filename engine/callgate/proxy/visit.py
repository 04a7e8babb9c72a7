"""One request's dealings with its rollout: finding it, deciding the response, and what the agent is handed.

Every method blocks on the store, so each is called in a thread. Nothing here knows HTTP.
"""

import re
import threading
from contextlib import suppress
from dataclasses import replace
from secrets import token_hex

from callgate.formats import Request, read_request, result_text, write_reply
from callgate.formats.envelope import Document, parse
from callgate.formats.failures import reports_failure
from callgate.formats.plain import json_bytes
from callgate.formats.reader import WRONG_SHAPE
from callgate.formats.reading import Reading
from callgate.formats.relay import Ending, PastResult, Relay, Swap, Unjudgeable, is_the_models, text_in
from callgate.gate import Gate
from callgate.model import Decision, PolicyError, Response
from callgate.proxy import stand_ins
from callgate.proxy.errors import Refusal
from callgate.proxy.settings import Settings
from callgate.proxy.trail import End, Mark, Trail
from callgate.proxy.turns import Found, Turn, Turns
from callgate.rollout import Rollout, Verdict
from callgate.store import Store
from callgate.tools import Toolset

_STOP_PREFIX = "callgate_stopped_"
_STOP_TOKEN = re.compile(_STOP_PREFIX + "[0-9a-f]{22}")
_UNKNOWN_HISTORY = (
    "This policy keeps state, and this history does not show which rollout it is: its calls did not come through the "
    "proxy, or it was trimmed. Name the rollout: end the base URL in /r/ID, or send the header X-Session-Id."
)
_UNNAMED = (
    "This policy keeps state, and a request named no rollout. A sub-agent, or a history that was replaced by a "
    "summary, then starts its counts again. End the base URL in /r/ID, or use `callgate run`."
)


class Visit:
    """Call `open`, then `decide` and `settle` if a response came, and always `close`."""

    # `open` sets these.
    request: Request
    wants_stream: bool
    _id: str
    _conversation: str
    _end: End
    _turns: Turns

    def __init__(self, settings: Settings, relay: Relay, name: str | None) -> None:
        self.hides_usage = False
        """Whether the proxy asked for an event that the agent does not expect."""
        self.is_delivered = False
        """Set it once any of the turn's calls may have reached the agent."""
        self.decisions: list[Decision] = []
        self.stop_reason: str | None = None
        self._settings, self._relay, self._name = settings, relay, name
        self._store = settings.store
        self._found: Found | None = None
        self._filed: Turn | None = None
        self._decided: tuple[Rollout, Verdict] | None = None
        # A cancelled request is closed while a thread may still be deciding it.
        self._lock = threading.Lock()
        self._is_closed = False

    def open(self, body: bytes, host: str) -> bytes:
        """Find the request's rollout, and return the body to send to the provider at `host`.

        Raises:
            Refusal: The request cannot be gated, or its rollout is stopped or unknown.
        """
        with self._lock:
            request = _read(body)
            try:
                self._relay.check(request)
                self.wants_stream = request.get("stream") is True
                facts = read_request(request)
                tools = Toolset.of(facts.tools or [])
                # Equal lists of tools are then held once, however many streams are open.
                self.request = replace(facts, tools=tools) if facts.tools else facts
                trail = Trail(self._relay, request, tools, self._name)
                self._find_rollout(trail, self._relay.history(request))
                is_restored = _restore(self._store, self._relay, request, trail)
                self.hides_usage = facts.allows_calls and self._relay.ask_for_usage(request, host)
            except (Unjudgeable, PolicyError) as error:
                raise Refusal(400, str(error)) from None
            except WRONG_SHAPE:
                raise Refusal(400, f"This {self._relay.format} request has a field of the wrong type.") from None
            return json_bytes(request) if is_restored or self.hides_usage else body

    def decide(self, source: Reading) -> Response | None:
        """Record the results that the request held, and decide its response. None if the visit is closed.

        Raises:
            ResponseError: The source is no response.
        """
        with self._lock:
            if self._is_closed:
                return None
            rollout = self._rollout()
            self._record(rollout)
            if self._is_branch(rollout):
                self._conversation = token_hex(6)
            verdict = rollout.decide(source, request=self.request, conversation=self._conversation)
            self._decided = rollout, verdict
            self.decisions, self.stop_reason = list(verdict.decisions), verdict.stop_reason
            return verdict.response

    @property
    def is_waiting(self) -> bool:
        """Whether an ask of this turn has no answer yet."""
        return any(decision.action == "ask" for decision in self.decisions)

    def take_answers(self, give_up: bool) -> None:
        """Take in the answers that have come, under the policy now in force. With `give_up`, deny the other asks."""
        with self._lock:
            rollout = self._rollout()
            for index, asked in enumerate(self.decisions):
                if asked.action != "ask":
                    continue
                decision = rollout.decision(asked.id)
                if decision and decision.action == "ask" and give_up:
                    with suppress(ValueError):  # An answer came first.
                        rollout.deny(asked.id, reason=f"Nobody approved it in time. {asked.message}")
                    decision = rollout.decision(asked.id)
                lapsed = replace(asked, action="reject", message="This call did not run, because nobody approved it.")
                self.decisions[index] = decision or lapsed
            self.stop_reason = rollout.stop_reason

    def settle(self, kept_ids: list[str], must_rewrite: bool) -> Ending | None:
        """File the turn, and say how its response ends for the agent. None means that it passes unchanged."""
        with self._lock:
            kept_ids = [*kept_ids, self._end.thread] if self._end.thread else kept_ids
            marks = [Mark.of(decision.call, decision.id) for decision in self.decisions]
            ending = None
            if self.stop_reason:
                marks, ending = [], Ending(self._own_turn()[0], [], self.stop_line())
                if not self._name:
                    # The history may hold no call, so only this line can show which rollout it is.
                    kept_ids = [*kept_ids, token := _STOP_PREFIX + token_hex(11)]
                    ending.note += f" [{token}]"
            elif must_rewrite or self.refusals():
                ending, marks = self._swap()
            if not self._is_closed:
                self._filed = self._turn(marks)
                self._turns.file(self._filed, self._name, kept_ids)
            return ending

    def refusals(self) -> list[Decision]:
        """The decisions of the calls that must not run."""
        return [decision for decision in self.decisions if decision.action != "execute"]

    def stop_line(self) -> str:
        """Why the rollout ended, for whoever reads the agent's output."""
        return f"callgate stopped this run ({self.stop_reason})."

    def withdraw(self) -> None:
        """Uncount the calls that were let through, in a turn that the agent gets as an error. Refusals still count."""
        with self._lock:
            self.is_delivered = True
            if self._decided:
                for decision in self.decisions:
                    if decision.action == "execute":
                        self._decided[0].withdraw(decision.id, reason="Another call of its turn was refused.")

    def close(self) -> None:
        """End the visit. A turn that did not reach the agent is uncounted, so that a retry counts nothing twice."""
        with self._lock:
            self._is_closed = True
            if self._found and self._found.results:
                self._record(self._settings.rollout(self._found.turn.rollout))
            if self.is_delivered:
                return
            if self._filed:
                self._turns.unfile(self._filed, self._name)
            if self._found:
                self._turns.release(self._found)
            if self._decided and not self.stop_reason:
                rollout, verdict = self._decided
                rollout.retract(verdict)

    @property
    def has_results(self) -> bool:
        """Whether results of the request are still to be recorded."""
        return bool(self._found and self._found.results)

    def _find_rollout(self, trail: Trail, messages: list[Document]) -> None:
        """Take the turn that the request goes on from, or else start a rollout. Raises `Refusal` if neither will do."""
        gate = self._settings.gates.current()
        self._turns, self._end = Turns(self._store, gate.name), trail.end
        found = self._found = None if self._is_closed else self._turns.follow(trail)
        if found and found.is_doubtful:
            found.results.clear()  # They may be another rollout's.
        stopped = None if self._name else self._stopped_in(messages)
        earlier = stopped or (found.turn if found else None)
        known_id = self._name or (earlier.rollout if earlier else None)
        if self.request.allows_calls and gate.policy.keeps_state and not self._name:
            is_unmatched = not earlier and not trail.is_fresh
            if is_unmatched or (found and found.is_doubtful):
                raise Refusal(400, _UNKNOWN_HISTORY)
            self._settings.report_once(_UNNAMED)
        _check_is_running(gate, known_id)
        self._id = known_id or token_hex(10)
        self._conversation = earlier.conversation if earlier else token_hex(6)

    def _rollout(self) -> Rollout:
        return self._settings.rollout(self._id)

    def _is_branch(self, rollout: Rollout) -> bool:
        """Whether another request went on from the same turn, as one for a summary or a second sample does.

        A turn closes the one before it in its conversation, whose results and asks would then be lost.
        """
        if not self._found:
            return False
        turn = self._found.turn
        own = {call.decision for call in turn.calls}
        others = [decision for decision in rollout.unclaimed(turn.conversation) if decision.id not in own]
        if turn.follower == self._end.last_message and any(decision.action == "ask" for decision in others):
            return False  # A retry takes the place of an ask, which may be that of a proxy that has died.
        # A turn is filed under several keys, and is marked as followed under only one.
        return turn.is_followed or bool(others)

    def _turn(self, marks: list[Mark]) -> Turn:
        """The turn to file, given the marks of the calls that the agent gets."""
        if marks or self.stop_reason or not (self._found and self._found.is_by_place):
            return Turn(self._id, self._conversation, self._end.place, marks, self._end.history)
        # The next history will show no new call, so it must find the last ones again, and not a sibling's.
        last = self._found.turn
        return Turn(self._id, self._conversation, last.place, last.calls, self._end.history_with_reply)

    def _record(self, rollout: Rollout) -> None:
        while self._found and self._found.results:
            decision_id = next(iter(self._found.results))
            rollout.record(decision_id, self._recorded(self._found.results.pop(decision_id)))

    def _recorded(self, result: PastResult) -> object:
        """A result as `Rollout.record` takes it, which knows a failure by MCP's shape."""
        content, failed = result.content, result.failed
        if failed is None:
            plan = self._settings.gates.current().policy.plans(self.request.toolset()).get(result.name)
            failed = reports_failure(result_text(content), may_guess=plan.failed is None)
        if not failed:
            return content
        blocks = content if isinstance(content, list) else [{"type": "text", "text": result_text(content)}]
        return {"content": blocks, "isError": True}

    def _stopped_in(self, messages: list[Document]) -> Turn | None:
        """The turn whose stop line a history holds."""
        # Only in the model's own turns: a judge or a parent agent may be shown another rollout's last words.
        said = "".join(text_in(message) for message in messages if is_the_models(message))
        tokens = _STOP_TOKEN.findall(said)
        return self._turns.kept(tokens[-1]) if tokens else None

    def _own_turn(self) -> tuple[list[Document], list[Document]]:
        """The turn and its results as the provider takes them back, with each refusal's message as its result."""
        assert self._decided
        response = self._decided[1].response
        outcomes = [(decision.message or "", decision.action != "execute") for decision in self.decisions]
        reply, results = write_reply(response, outcomes), write_reply(response, outcomes, only_results=True)
        return reply[: len(reply) - len(results)], results

    def _swap(self) -> tuple[Ending, list[Mark]]:
        """Give each refused call a stand-in, and store what that stands for."""
        turn, results = self._own_turn()
        # The turn may also hold calls that the provider ran itself.
        ids = {"", *(decision.call.id for decision in self.decisions)}
        uses = iter([use for use in self._relay.uses(turn + results) if use.call and use.call.id in ids])
        ending, marks, swaps = Ending(turn, []), [], {}
        for decision in self.decisions:
            if decision.call.replaced:
                continue
            use = None if decision.call.syntax == "lost" else next(uses, None)
            call = use.call.entry if use and use.call else None
            if call and decision.action == "execute":
                ending.calls.append(call)
                marks.append(Mark.of(decision.call, decision.id))
                continue
            token = stand_ins.new_token(self._id)
            result = use.result.entry if use and use.result else None
            swaps[token] = Swap(decision.message or "This call did not run.", call, result)
            ending.calls.append(self._relay.stand_in(token, {"rule": decision.rule or ""}))
            marks.append(Mark.of_stand_in(token))
        stand_ins.save(self._store, swaps)
        return ending, marks


def restored(settings: Settings, relay: Relay, body: bytes, name: str | None) -> bytes:
    """The body of a request that only counts or compacts a history, with the model's own calls put back."""
    _check_is_running(settings.gates.current(), name)
    if stand_ins.PREFIX.encode() not in body:
        return body
    request = _read(body)
    try:
        trail = Trail(relay, request, Toolset.of(read_request(request).tools or []), name)
        _restore(settings.store, relay, request, trail)
    except (*WRONG_SHAPE, PolicyError):
        return body
    return json_bytes(request)


def _restore(store: Store, relay: Relay, request: Document, trail: Trail) -> bool:
    """Undo the swaps in a request's history, and say whether it had any."""
    if trail.is_text:
        return stand_ins.explain(store, relay.history(request))
    stand_ins.put_back(store, relay, relay.history(request), trail.tokens)
    return bool(trail.tokens)


def _check_is_running(gate: Gate, id: str | None) -> None:
    if id and (reason := gate.rollout(id).stop_reason):
        raise Refusal(400, f"The rollout `{id}` was stopped ({reason}), so it takes no more requests.")


def _read(body: bytes) -> Document:
    try:
        request = parse(body)
    except ValueError:
        request = None
    if not isinstance(request, dict):
        raise Refusal(400, "The request's body is not a JSON object.")
    return request
