"""The way in: a policy, the tools, the store and the outlets, put together once."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from callgate.formats import Format, RequestSource, Source, known_stop
from callgate.formats.parsed import FinishReason, ParsedCall
from callgate.model import Decision, PolicyError
from callgate.policy import Document, Policy, PolicySource, check_arguments, check_selectors, load_documents
from callgate.policy.schema import listed
from callgate.rollout import Ask, Rollout, Verdict
from callgate.rollout.asks import waiting
from callgate.rollout.home import Home, Shared
from callgate.rollout.rollout import Arguments
from callgate.rollout.start import Start
from callgate.rollout.step import Setting
from callgate.store import Store, StoreSource, open_store
from callgate.tools import Tools, Toolset
from callgate.trace import Tracer
from callgate.trace.sinks import Sink, checked_sinks

_UNNAMED = "default"


class Gate:
    """Decides tool calls by one policy. It is immutable, safe to share between threads, and pickles.

    Args:
        policy: A file's path, a pack's name or a mapping. The default policy always comes first.
        tools: The list that you send to the provider, in any provider's or MCP's shape.
        stop_on: Stop values, rule ids or tags that end a rollout, besides the policy's own.
        log: A folder for the decision log. By default it is `CALLGATE_LOG`, if that is set.
        silent: Emit nothing, whatever is configured.
        store: A SQLite file's path, a `postgresql://` URL or another gate's `store`. Rollouts are kept there, for any
            process to find.
        name: Which of a store's rollouts and shared counters are this gate's. By default it is the policy's path.
        sinks: Functions that are each given every record, masked as in the decision log.

    Raises:
        PolicyError: The policy or the tools cannot be used. The text says where, and the likely fix.
        StoreError: The store's address is of no known kind.
    """

    def __init__(
        self,
        policy: PolicySource = None,
        *,
        tools: Tools | None = None,
        stop_on: Iterable[str] = (),
        log: str | os.PathLike[str] | None = None,
        silent: bool = False,
        store: StoreSource | None = None,
        name: str | None = None,
        sinks: Iterable[Sink] = (),
    ) -> None:
        documents = load_documents(policy)
        opened = None if store is None else open_store(store)
        compiled = Policy(documents, _names(stop_on), known_stop, [opened.path] if opened and opened.path else [])
        plans = compiled.plans(None if tools is None else Toolset.of(tools))
        check_selectors(compiled, plans.tools)
        if plans.tools:
            check_arguments(compiled, plans.tools)

        name = _default_name(documents) if name is None else str(name)
        self._silent, self._sinks = silent, checked_sinks(sinks)
        tracer = Tracer(compiled.version, None if name == _UNNAMED else name, log, silent, self._sinks)
        self._home = Home(name, Setting(compiled, compiled.version.digest, plans), tracer, opened, Shared())

    @property
    def policy(self) -> Policy:
        """The compiled policy."""
        return self._home.setting.policy

    @property
    def tools(self) -> Toolset | None:
        """The tools that calls are checked against, or None if any tool may be called."""
        return self._home.setting.plans.tools

    @property
    def stop_on(self) -> frozenset[str]:
        """All that ends a rollout: the policy's `stop_on`, and the gate's."""
        return self.policy.stop_on

    @property
    def name(self) -> str:
        """What its rollouts and shared counters are kept under in a store."""
        return self._home.name

    @property
    def store(self) -> Store | None:
        """The open store, which another gate can be given too."""
        return self._home.store

    def with_stop_on(self, stop_on: Iterable[str]) -> "Gate":
        """Make a gate that stops on more than this one does.

        Args:
            stop_on: Further stop values, rule ids or tags that end a rollout.

        Returns:
            A gate with the same policy, tools, store, outlets and shared counters.

        Raises:
            PolicyError: An entry is no stop value, rule id or tag.
        """
        more = {*self.policy.given_stop_on, *_names(stop_on)}
        gate = Gate(self.policy.documents, **{**self._options(), "stop_on": more})
        return gate._at(replace(gate._home, shared=self._home.shared, lists_asks=self._home.lists_asks))

    def with_unlisted_asks(self) -> "Gate":
        """Internal: the same gate, for a host that asks its own user. Its asks cannot be answered from outside."""
        return self._at(replace(self._home, lists_asks=False))

    def with_fresh_counters(self) -> "Gate":
        """Internal: the same gate with no store, and with shared counters that start from nothing, as a test needs."""
        return self._at(replace(self._home, store=None, shared=Shared()))

    def _at(self, home: Home) -> "Gate":
        gate = Gate.__new__(Gate)
        gate._silent, gate._sinks, gate._home = self._silent, self._sinks, home
        return gate

    def rollout(
        self,
        id: str | None = None,
        *,
        context: Mapping[str, Any] | None = None,
        labels: Mapping[str, object] | None = None,
        tools: Tools | None = None,
        vars: Mapping[str, Any] | None = None,
        state: Mapping[str, Any] | None = None,
    ) -> Rollout:
        """Start one run of an agent, or go on with one. This does not touch the store.

        Args:
            id: Names the rollout in the log and in spans. With a store, the rollout that has this id is found again.
            context: What rules read as `context`. Pass it each time: it is stored only with an ask.
            labels: Names and values that are attached to each of its records, to filter by.
            tools: The tools to check calls against, in place of the gate's.
            vars: Values to use in place of the policy's vars of these names.
            state: An earlier `rollout.snapshot()`. If the store has that rollout further on, the store's is used.

        Returns:
            The rollout.

        Raises:
            PolicyError: The vars, the tools or the snapshot cannot be used.
        """
        return Rollout(self._home, Start(self._home, id, labels, vars, tools, state), dict(context) if context else {})

    def pending(self) -> list[Ask]:
        """List the asks that wait in this gate's rollouts.

        Returns:
            The asks, oldest first. Answer one through `gate.rollout(ask.rollout_id)`.

        Raises:
            PolicyError: The gate has no store.
            StoreError: The store cannot be used.
        """
        if self.store is None:
            raise PolicyError(
                "Only a store knows a gate's rollouts. Give the gate `store=`, or read `rollout.pending`."
            )
        return [ask for ask in waiting(self.store) if ask.gate == self.name]

    def decide(
        self,
        source: Source,
        *,
        request: RequestSource | None = None,
        max_tokens: int | None = None,
        choice: int = 0,
        format: Format | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Verdict:
        """Decide one response by itself, with no rollout. The arguments are those of `Rollout.decide`.

        Returns:
            The verdict, with one decision for each call, in order.

        Raises:
            PolicyError: The policy keeps state, which would start from nothing each time.
            ResponseError: The source is no response.
        """
        rollout = self._single_use()
        return rollout.decide(
            source, request=request, max_tokens=max_tokens, choice=choice, format=format, context=context
        )

    def decide_calls(
        self,
        calls: Iterable[ParsedCall] | None,
        *,
        stop: FinishReason,
        text: str | None = None,
        output_tokens: int | None = None,
        max_tokens: int | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Verdict:
        """Decide one parsed turn by itself, with no rollout. The arguments are those of `Rollout.decide_calls`.

        Returns:
            The verdict, with one decision for each call, in order, and a lost call last.

        Raises:
            PolicyError: The policy keeps state, which would start from nothing each time.
            ResponseError: A call or the finish reason is of no known shape.
        """
        return self._single_use().decide_calls(
            calls, stop=stop, text=text, output_tokens=output_tokens, max_tokens=max_tokens, context=context
        )

    def decide_call(
        self, name: str, args: Arguments, *, id: str | None = None, context: Mapping[str, Any] | None = None
    ) -> Decision:
        """Decide one call by itself, with no rollout. The arguments are those of `Rollout.decide_call`.

        Returns:
            The decision. Run the call only if its action is `execute`.

        Raises:
            PolicyError: The policy keeps state, which would start from nothing each time.
        """
        return self._single_use().decide_call(name, args, id=id, context=context)

    def _single_use(self) -> Rollout:
        if self.policy.keeps_state:
            raise PolicyError(
                "This policy reads `rollout` or `call.repeats`, which would start from nothing at every call. "
                "Make one `gate.rollout()` for each run, and decide with that."
            )
        # Nobody could find this rollout again, so a store is worth a write only for the shared counters.
        home = replace(self._home, store=None) if self.store and not self.policy.shares_counters else self._home
        return Rollout(home, Start(home, None, None, None, None, None), {})

    def _options(self) -> dict[str, Any]:
        return {
            "tools": self.tools,
            "stop_on": self.policy.given_stop_on,
            "log": self._home.tracer.log,
            "silent": self._silent,
            "store": self.store,
            "name": self.name,
            "sinks": self._sinks,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        # The files travel with the gate, so a worker needs no copy of them.
        return _unpickled, (self.policy.documents, self._options(), self._home.lists_asks)


def _unpickled(documents: list[Document], options: dict[str, Any], lists_asks: bool) -> Gate:
    gate = Gate(documents, **options)
    return gate if lists_asks else gate.with_unlisted_asks()


def _names(stop_on: Iterable[str]) -> set[str]:
    return set(listed(stop_on) or ())


def _default_name(documents: list[Document]) -> str:
    top = documents[-1]
    if top.path is None or len(documents) == 1:
        return _UNNAMED
    # A pack's path differs from one installation to the next.
    return top.name if top.is_pack else str(top.path)
