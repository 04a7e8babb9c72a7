"""One run of an agent, as its caller uses it. Each method locks, loads, steps, saves and emits."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from threading import RLock
from typing import Any, TypeVar, TypeVarTuple

from callgate.formats import Format, RequestSource, Source, load_response, normalize, read_call, read_request
from callgate.formats.parsed import FinishReason, ParsedCall, read_parsed_turn
from callgate.ids import new_id
from callgate.model import Decision, Response
from callgate.policy.results import Note
from callgate.rollout import answers, claims, lone, results, snapshot, toolsets, turns, views
from callgate.rollout.counts import Summary, summarize
from callgate.rollout.emit import emit
from callgate.rollout.held import Held
from callgate.rollout.home import Home
from callgate.rollout.start import Start
from callgate.rollout.state import MAIN, Answer, State
from callgate.rollout.step import Observer, Step
from callgate.rollout.stored import StoredState, StoredSums, read_head
from callgate.rollout.sums import Sums
from callgate.rollout.verdict import TurnKey, Verdict
from callgate.tools import Tools, Toolset

Inputs = TypeVarTuple("Inputs")
T = TypeVar("T")

Arguments = Mapping[str, Any] | str | None
"""A call's arguments: parsed, or as the text that the model wrote."""


class Rollout:
    """One run of an agent. Make it with `Gate.rollout`. Threads may share it, and with a store so may processes.

    A `call_id` is the decision's own id or its call's. Prefer the decision's, since servers reuse ids. A `conversation`
    is a sub-agent's name for its own line of turns. With a store every method may block, and may raise `StoreError`.
    """

    def __init__(self, home: Home, start: Start, context: Mapping[str, Any]) -> None:
        self.clock: Callable[[], float] = time.time
        """Gives `now`, the windows of counters and the time of each event, in seconds since the epoch."""
        self.observer: Observer | None = None
        """Internal: called for each call after it is judged and before it is counted, for `--explain`."""
        self._home, self._start, self._context = home, start, context
        self._state = start.state()
        self._stored = home.stored(start.id)
        self._stamp: str | None = None
        self._held = Held()
        shares_counters = home.setting.policy.shares_counters
        self._lock = self._stored.lock if self._stored else home.shared.lock if shares_counters else RLock()
        self._needs_time = home.setting.policy.reads_time or self._stored is not None

    @property
    def id(self) -> str:
        """The id that it was given, or else one that callgate made. With a store, `gate.rollout(id)` finds it again."""
        return self._start.id

    @property
    def stop_reason(self) -> str | None:
        """The `stop_on` entry or the rule that ended the rollout, or None while it goes on."""
        stored = self._stored and read_head(self._stored.store, self._stored.space)
        return (stored or self._state).stop_reason

    @property
    def stopped(self) -> bool:
        """Whether the rollout has ended."""
        return self.stop_reason is not None

    @property
    def pending(self) -> list[Decision]:
        """Every ask that waits. Reading it takes in the answers given from outside, so poll it to wait for them."""
        with self._lock:
            self._run(answers.take_answers)
            return [self._held.decision(ask) for ask in self._state.asks.values()]

    @property
    def verdict(self) -> Verdict | None:
        """The verdict of the main conversation's latest turn. If that has no open turn, the latest of any other."""
        with self._lock:
            self._run(answers.take_answers)
            return self._verdict(MAIN if MAIN in self._state.turns else self._state.latest)

    def verdict_of(self, conversation: str | None) -> Verdict | None:
        """Find the verdict of a conversation's latest turn.

        Args:
            conversation: A sub-agent's name, or None for the main conversation.

        Returns:
            The verdict, or None. Another process can find it only between an ask and the reply.
        """
        with self._lock:
            self._run(answers.take_answers)
            return self._verdict(_named(conversation))

    @property
    def tools(self) -> Toolset | None:
        """The tools that calls are checked against. Set it to change them, or to None to go back to the gate's."""
        with self._lock:
            return self._run(lambda step: toolsets.plans_for(step.setting, step.state, None).tools)

    @tools.setter
    def tools(self, tools: Tools | None) -> None:
        with self._lock:
            self._start.set_tools(tools)
            self._run(lambda step: self._start.apply(step.state))

    def decide(
        self,
        source: Source,
        *,
        request: RequestSource | None = None,
        max_tokens: int | None = None,
        choice: int = 0,
        format: Format | None = None,
        context: Mapping[str, Any] | None = None,
        conversation: str | None = None,
    ) -> Verdict:
        """Decide one turn. Any ask of this conversation that still waits is denied.

        Args:
            source: A response: a body, an SDK's object, stream events, a `Stream`, or their bytes or text.
            request: The request that it answers, which gives this turn's tools and token limit. If the gate has
                a schema for the same tool, a call must fit both.
            max_tokens: The token limit, if there is no `request`. A response that used it up counts as cut.
            choice: Which of several choices or candidates to read.
            format: The wire format, if it should not be recognised.
            context: Laid over the rollout's context for this turn.
            conversation: A sub-agent's name for its own line of turns. Counts, memory and the stop are shared.

        Returns:
            The verdict, with one decision for each call, in order.

        Raises:
            ResponseError: The source is no response, or the request is no request.
            PolicyError: The request's tools cannot be read.
        """
        offered = None
        if request is not None:
            request = read_request(request)
            offered = request.toolset()
        stop_reasons = self._home.setting.policy.stop_reasons
        response = normalize(
            source, request=request, max_tokens=max_tokens, choice=choice, format=format, stop_reasons=stop_reasons
        )
        conversation = _named(conversation)
        with self._lock:
            turn, decisions = self._run(turns.decide_turn, response, conversation, context, offered)
            key = TurnKey(conversation, turn.id, turn.new_ids)
            self._held.add_verdict(verdict := Verdict(response, decisions, turn.stop_reason, key, self._close))
            return verdict

    def decide_past(
        self, response: Response, tools: Toolset | None, context: Mapping[str, Any] | None, conversation: str
    ) -> list[Decision]:
        """Internal: decide a turn of a transcript. Nobody will reply to it, so no verdict is made or kept."""
        with self._lock:
            return self._run(turns.decide_turn, response, conversation, context, tools)[1]

    def decide_calls(
        self,
        calls: Iterable[ParsedCall] | None,
        *,
        stop: FinishReason,
        text: str | None = None,
        output_tokens: int | None = None,
        max_tokens: int | None = None,
        context: Mapping[str, Any] | None = None,
        conversation: str | None = None,
    ) -> Verdict:
        """Decide a turn whose calls you parsed yourself.

        Args:
            calls: Pairs of name and arguments, or your parser's own objects.
            stop: The engine's finish reason.
            text: The raw completion, with its special tokens. It shows a call that the parser closed or dropped.
            output_tokens: How long the completion is.
            max_tokens: The limit that it was sampled under.
            context: As for `decide`.
            conversation: As for `decide`.

        Returns:
            The verdict. Its decisions are in the order of `calls`, with a lost call last. `reply` writes Chat messages.

        Raises:
            ResponseError: A call or the finish reason is of no known shape.
        """
        response = read_parsed_turn(
            calls,
            stop=stop,
            text=text,
            output_tokens=output_tokens,
            max_tokens=max_tokens,
            stop_reasons=self._home.setting.policy.stop_reasons,
            tools=lambda: self.tools,
        )
        return self.decide(response, context=context, conversation=conversation)

    def decide_call(
        self,
        name: str,
        args: Arguments,
        *,
        id: str | None = None,
        context: Mapping[str, Any] | None = None,
        conversation: str | None = None,
    ) -> Decision:
        """Decide a call that has no response around it. It does not count as a turn.

        Args:
            name: The tool's name.
            args: Its arguments.
            id: The call's id. Repeating a call with the same id and context gives the earlier decision and counts
                nothing twice, until the call has a result, another call uses the id, or a turn is decided.
            context: Laid over the rollout's context for this call.
            conversation: As for `decide`. The call stays open until that conversation's next turn.

        Returns:
            The decision. Run the call only if its action is `execute`.
        """
        decision_id = new_id()
        id = None if id is None else str(id)
        call = read_call(id or decision_id, name, args)
        with self._lock:
            opened, decision = self._run(lone.decide_call, decision_id, call, id, context, _named(conversation))
            return self._held.decision(self._state.get(opened.id) or opened, decision) if opened.asked else decision

    def claim(
        self,
        call_id: str,
        name: str,
        args: Arguments,
        *,
        namespace: str | None = None,
        context: Mapping[str, Any] | None = None,
        conversation: str | None = None,
    ) -> Decision:
        """Get the decision for a call that is about to run.

        A call that is unchanged gets its decision, and one that was refused gets that refusal. An edited call is
        judged and counted in place of the original. A decision allows one run, so a second claim is decided as a new
        call, as is a call that was never decided. After a stop, every claim gives stop.

        Under a server's id, a call counts as an edit only if exactly one unclaimed call has that id and name.
        Otherwise it is new, and the original goes on counting.

        Args:
            call_id: The decision's id, or the call's.
            name: The tool that will run.
            args: The arguments that it will get.
            namespace: The tool's namespace, if that is not the decided call's.
            context: Laid over the context, if the call must be judged.
            conversation: Look for a call's id only there.

        Returns:
            The decision. Run the call only if its action is `execute`.
        """
        call = read_call(str(call_id), name, args)
        call.namespace = namespace
        with self._lock:
            opened, decision = self._run(claims.claim, call.id, call, context, _text(conversation))
            if opened.effect.action == "execute":
                self._held.note_run(opened)
            return self._held.decision(opened, decision)

    def release(self, call_id: str) -> None:
        """Give a claim back, because the call paused before it ran and will be claimed again.

        Args:
            call_id: The decision's id, or the call's. Nothing happens unless that call is claimed.
        """
        with self._lock:
            self._run(claims.release, str(call_id))

    def spend(self, decision_id: str) -> None:
        """Internal: this decision's call has run in another rollout that was restored from the same snapshot.

        It counts as executed, and nothing is emitted. A claim of its call gets a new decision.
        """
        with self._lock:
            self._run(claims.spend, decision_id)
            if call := self._state.get(decision_id):
                self._held.update(call)

    def approve(self, call_id: str, by: str | None = None, reason: str | None = None) -> Decision:
        """Let a pending call execute.

        The call is judged again if the policy has changed since the ask, if a counter no longer holds its amount, or if
        its shell has moved. A reject or a stop then wins. If you changed the call's arguments in place, the edited call
        is judged, and gets a decision of its own.

        Args:
            call_id: The decision's id, or the call's.
            by: Who answered, for the log.
            reason: Why, for the log.

        Returns:
            The call's decision. Check that its action is `execute` before you run the call.

        Raises:
            ValueError: This call is not waiting for an answer.
        """
        given = Answer(True, _text(by), _text(reason))
        with self._lock:
            return self._held.decision(*self._run(claims.approve, str(call_id), given, self._held.edited_call))

    def deny(self, call_id: str, by: str | None = None, reason: str | None = None) -> Decision:
        """Reject a pending call.

        Args:
            call_id: The decision's id, or the call's.
            by: Who answered, for the log.
            reason: Why. The model is told this.

        Returns:
            The call's decision, now a reject.

        Raises:
            ValueError: This call is not waiting for an answer.
        """
        with self._lock:
            return self._held.decision(*self._run(answers.deny, str(call_id), Answer(False, _text(by), _text(reason))))

    def withdraw(
        self, call_id: str, by: str | None = None, reason: str | None = None, *, conversation: str | None = None
    ) -> Decision | None:
        """Say that a call which was let through or asked about did not run, so that it stops counting.

        Args:
            call_id: The decision's id, or the call's.
            by: Who held it back, for the log.
            reason: Why. It becomes part of the decision's message.
            conversation: Look for a call's id only there.

        Returns:
            The call's decision, now a reject, or None if no such call is open.
        """
        with self._lock:
            withdrawn = self._run(answers.withdraw_open, str(call_id), _text(conversation), _text(by), _text(reason))
            return self._held.decision(withdrawn) if withdrawn else None

    def retract(self, verdict: Verdict) -> None:
        """Stop counting a turn and its calls, because none of them reached the agent.

        Args:
            verdict: The turn's verdict. Nothing happens if it stopped the rollout, if one of its calls has been
                claimed or has a result, or if a later turn has been decided.
        """
        with self._lock:
            conversation, turn_id = verdict.turn.conversation, verdict.turn.id
            # A turn with no calls leaves nothing open, so only this object knows that it has not been retracted yet.
            is_latest = self._held.verdicts.get(conversation) is verdict
            if not verdict.stopped and (verdict.decisions or is_latest):
                self._run(turns.retract, conversation, turn_id, verdict.response)
            if is_latest and not verdict.stopped:
                del self._held.verdicts[conversation]

    def record(self, call_id: str, result: object, *, conversation: str | None = None) -> None:
        """Tell the rollout what an executed call gave. `reply` does this for you. Only a call's first result counts.

        Args:
            call_id: The decision's id, or the call's. A result for a call that did not execute is ignored.
            result: Text, a JSON value, an exception, the provider's content blocks or an MCP result.
            conversation: Look for a call's id only there.
        """
        with self._lock:
            self._run(results.record, str(call_id), result, self._home.tracer.recording, _text(conversation))

    def record_digest(self, call_id: str, digest: str, ok: bool, notes: Iterable[Note] = ()) -> None:
        """Internal: `record`, for a replay, which has only what the decision log kept of a result."""
        with self._lock:
            self._run(results.record_digest, call_id, digest, ok, list(notes))

    def decision(self, call_id: str, conversation: str | None = None) -> Decision | None:
        """Look at an open decision without claiming it. An answer from outside is taken in first.

        Args:
            call_id: The decision's id, or the call's.
            conversation: Look only there.

        Returns:
            The latest decision under that id, or None if none is open.
        """
        with self._lock:
            self._run(answers.take_answers)
            found = views.latest_under(self._state, str(call_id), _text(conversation))
            return self._held.decision(found) if found else None

    def decisions(self, conversation: str | None = None) -> dict[str, Decision]:
        """List the decisions of a conversation's open turn, and of the calls that were claimed since.

        Args:
            conversation: A sub-agent's name, or None for the main conversation.

        Returns:
            The decisions, by the ids that the server gave their calls.
        """
        with self._lock:
            self._run(answers.take_answers)
            found = views.by_server_id(self._state, _named(conversation))
            return {id: self._held.decision(call) for id, call in found.items()}

    def unclaimed(self, conversation: str | None = None) -> list[Decision]:
        """List the calls that may still run.

        Args:
            conversation: A sub-agent's name, or None for the main conversation.

        Returns:
            That conversation's executes and asks that nobody has claimed, and that have no result.
        """
        with self._lock:
            self._run(answers.take_answers)
            return [self._held.decision(call) for call in views.unspent(self._state, _named(conversation))]

    def summary(self) -> Summary:
        """Sum up the rollout so far, as a reward or a metric needs.

        Returns:
            Totals by action, rule and tag, and turns by stop.
        """
        with self._lock:
            self._run(answers.take_answers)
            return summarize(self._state.counts, len(self._state.asks), self._state.stop_reason)

    def snapshot(self) -> dict[str, Any]:
        """Save the rollout, for `gate.rollout(state=...)` in this process or another, and in any later release.

        Under a changed policy the counts carry over, and a new counter starts at 0.

        Returns:
            JSON values: the id, labels, counts, memory, stop and open calls, and the rollout's own tools and vars, but
            no shared counter. From an ask until the reply they include that turn's arguments and the ask's context.
        """
        with self._lock:
            return self._run(lambda step: snapshot.dump(step.state))

    def _verdict(self, conversation: str) -> Verdict | None:
        turn, held = self._state.turns.get(conversation), self._held.verdicts.get(conversation)
        if turn is None:
            return None if held and held.decisions else held
        if held and held.turn.id == turn.id:
            return held
        if turn.response is None:
            return None
        response = load_response(turn.response)
        decisions = views.paused_decisions(self._state, turn, response)
        verdict = Verdict(
            response, decisions, turn.stop_reason, TurnKey(conversation, turn.id, turn.new_ids), self._close
        )
        self._held.add_verdict(verdict)
        self._held.mark_run_elsewhere(verdict, self._state)
        return verdict

    def _close(self, verdict: Verdict, given: Mapping[str, object]) -> None:
        """What `Verdict.reply` does to the rollout."""
        with self._lock:
            by_decision = verdict.results_by_decision(given)
            conversation, turn_id = verdict.turn.conversation, verdict.turn.id
            self._run(results.record_turn, conversation, turn_id, by_decision, self._home.tracer.recording)

    def _run(self, work: Callable[[Step, *Inputs], T], *inputs: *Inputs) -> T:
        """Run a step, under the lock. Nothing is shown or emitted until the step is saved."""
        home = self._home
        listening = home.tracer.listening()
        started = time.perf_counter() if listening else 0
        now = self.clock() if self._needs_time else None
        if self._stored is None:
            sums, holders = home.shared.sums, home.shared.holders
            step = Step(home.setting, self._state, sums, holders, self._context, now, self.observer, [])
            result = work(step, *inputs)
        else:
            with self._transaction(self._stored) as (state, shared):
                step = Step(home.setting, state, shared, None, self._context, now, self.observer, [])
                result = work(step, *inputs)

        self._held.follow(step)
        if listening and step.events:
            emit(home.tracer, step, self.clock() if now is None else now, time.perf_counter() - started)
        return result

    @contextmanager
    def _transaction(self, stored: StoredState) -> Iterator[tuple[State, Sums]]:
        home = self._home
        with stored.open(self._start.in_place_of) as state:
            if stored.stamp != self._stamp:
                self._held.refresh(state)
            self._start.apply(state)
            sharing = home.setting.policy.shares_counters
            with stored.store.transaction(f"shared {home.name}", lasting=True) if sharing else nullcontext() as rows:
                yield state, {} if rows is None else StoredSums(rows)
        self._state, self._stamp = state, stored.stamp
        if stored.stamp:
            self._start.saved()


def _named(conversation: object) -> str:
    return MAIN if conversation is None else str(conversation)


def _text(value: object) -> str | None:
    return None if value is None else str(value)
