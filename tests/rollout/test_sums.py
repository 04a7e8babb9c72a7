"""Counters against a plain model: a sum is the amounts of the calls that ran or still may, within the window."""

import random
from dataclasses import dataclass
from fractions import Fraction

import pytest

from callgate import Gate
from callgate.rollout import sums
from tests.turns import moved, rule, turn

HOUR = 3600
USERS = "ana", "bo"
AMOUNTS = 0, 1, 7, 0.1, 0.2, 19.99, 60.0


def policy(limit=1e9, **counter):
    return {
        "counters": {"spent": {"tool": "pay", "add": "args.amount", "by": "args.user", **counter}},
        "rules": [
            rule("check", "ask", tool="pay", when="args.ask"),
            rule("budget", tool="pay", when=f"rollout.counters.spent + args.amount > {limit}"),
            rule("probe", tool="probe", message="${rollout.counters.spent}"),
        ],
    }


def payment(amount, ask=False, user="ana"):
    return {"amount": amount, "ask": ask, "user": user}


def pay(rollout, amount, ask=False):
    return rollout.decide_call("pay", payment(amount, ask))


def spent(rollout, user="ana"):
    return float(rollout.decide_call("probe", {"user": user}).message)


@dataclass
class Payment:
    owner: int
    args: dict
    time: float
    waits: bool
    conversation: str
    is_open: bool = True


class Walk:
    """Random steps on two rollouts, and the payments that must count after them."""

    def __init__(self, seed, counter, store):
        self.random, self.counter, self.store = random.Random(seed), counter, store
        self.now, self.payments = 1.9e9 + 0.25, {}
        self.gate = Gate(policy(**counter), store=store, name=str(seed))
        self.rollouts = [self.timed(self.gate.rollout(str(owner))) for owner in (0, 1)]

    def timed(self, rollout):
        rollout.clock = lambda: self.now
        return rollout

    def args(self):
        return payment(self.random.choice(AMOUNTS), self.random.random() < 0.5, self.random.choice(USERS))

    def note(self, owner, decision, conversation):
        self.payments[decision.id] = Payment(
            owner, decision.call.args, self.now, decision.action == "ask", conversation
        )

    def decide(self, owner):
        conversation = self.random.choice("abc")
        for id, earlier in list(self.payments.items()):
            if (earlier.owner, earlier.conversation) == (owner, conversation):
                earlier.is_open = False
                if earlier.waits:
                    del self.payments[id]
        calls = [("pay", self.args()) for _ in range(self.random.randint(1, 4))]
        verdict = self.rollouts[owner].decide(turn(*calls), conversation=conversation)
        if self.random.random() < 0.2:
            self.rollouts[owner].retract(verdict)
            return
        for decision in verdict.decisions:
            self.note(owner, decision, conversation)

    def settle(self, owner):
        ids = [id for id, one in self.payments.items() if one.owner == owner and one.is_open]
        if not ids:
            return
        rollout, chosen = self.rollouts[owner], self.payments.pop(id := self.random.choice(ids))
        step = self.random.choice(["edit", "withdraw", *["approve", "approve", "deny"] * chosen.waits])
        if step == "approve":
            self.note(owner, rollout.approve(id), chosen.conversation)
        elif step == "edit":
            edited = rollout.claim(id, "pay", {**self.args(), "edits": chosen.args.get("edits", 0) + 1})
            self.note(owner, edited, chosen.conversation)
            self.payments[edited.id].is_open = edited.action == "ask"
        else:
            getattr(rollout, step)(id)

    def wait(self, owner):
        self.now += self.random.choice([0.5, 10, 1000, 1800, 3000, HOUR])

    def resume(self, owner):
        """Under a policy that has changed, unless a new gate would lose the shared sums."""
        if self.store or not self.counter.get("shared"):
            changed = policy(self.random.choice([1e9, 2e9]), **self.counter)
            self.gate = Gate(changed, store=self.store, name=self.gate.name)
        found = self.gate.rollout(str(owner)) if self.store else moved(self.gate, self.rollouts[owner])
        self.rollouts[owner] = self.timed(found)

    def expected(self, owner, user, slack):
        since = self.now - HOUR - slack if "window" in self.counter else 0
        counted = [one for one in self.payments.values() if one.args["user"] == user and one.time > since]
        own = [one for one in counted if self.counter.get("shared") or one.owner == owner]
        return float(sum(Fraction(str(one.args["amount"])) for one in own))


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("window", [None, "exact", "busy"])
def test_a_sum_is_the_amounts_that_ran_or_still_may(window, shared, stored, tmp_path, monkeypatch):
    slack = 0
    if window == "busy":
        monkeypatch.setattr(sums, "_MAX_ENTRIES", 3)
        slack = HOUR / 100
    counter = {"shared": shared, **({"window": "1h"} if window else {})}
    for seed in range(1 if stored else 3):
        walk = Walk(seed, counter, tmp_path / "store.db" if stored else None)
        for step in walk.random.choices([walk.decide, walk.settle, walk.wait, walk.resume], [6, 12, 4, 1], k=150):
            step(owner := walk.random.randrange(2))
            for user in USERS:
                lowest, highest = walk.expected(owner, user, 0), walk.expected(owner, user, slack)
                assert lowest <= spent(walk.rollouts[owner], user) <= highest, (seed, step.__name__)


def test_an_ask_that_left_the_window_gives_back_nothing_of_another_calls():
    rollout = Gate(policy(window="1h")).rollout()
    decisions = []
    for minutes, amount, ask in (0, 50, True), (30, 60, False), (70, 1, True):
        rollout.clock = lambda minutes=minutes: 1.9e9 + minutes * 60
        decisions.append(pay(rollout, amount, ask))
    rollout.deny(decisions[2].id)
    rollout.deny(decisions[0].id)
    assert spent(rollout) == 60


@pytest.mark.parametrize("answer", ["approve", "deny"])
@pytest.mark.parametrize(("before", "after"), [(None, "1h"), ("1h", None), ("1h", "24h"), ("24h", "1h")])
def test_an_ask_from_before_the_window_changed_leaves_other_amounts_alone(before, after, answer):
    first = Gate(policy(window=before)).rollout()
    ask = pay(first, 5, ask=True)
    rollout = moved(Gate(policy(window=after)), first)
    pay(rollout, 60)
    getattr(rollout, answer)(ask.id)
    assert spent(rollout) == (65 if answer == "approve" else 60)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    ("answer", "others", "action", "total"),
    [
        ("deny", 60, "reject", 60),
        ("withdraw", 60, "reject", 60),
        ("approve", 60, "reject", 60),
        ("approve", 10, "execute", 90),
    ],
)
def test_an_ask_from_before_a_restart_has_no_part_in_the_new_shared_sum(
    answer, others, action, total, stored, tmp_path
):
    first = Gate(policy(100, shared=True)).rollout()
    ask = pay(first, 80, ask=True)
    gate = Gate(policy(100, shared=True), store=tmp_path / "store.db" if stored else None)
    pay(gate.rollout(), others)
    assert getattr(moved(gate, first), answer)(ask.id).action == action
    assert spent(gate.rollout()) == total


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("answers", "total"), [("deny deny", 60), ("approve approve", 80), ("approve deny", 70)])
def test_two_copies_of_one_ask_give_back_a_shared_amount_once_and_count_each_run(answers, total, stored, tmp_path):
    gate = Gate(policy(shared=True), store=tmp_path / "store.db" if stored else None)
    pay(gate.rollout(), 60)
    ask = pay(first := gate.rollout(), 10, ask=True)
    for copy, answer in zip([first, moved(gate, first, id="copy")], answers.split(), strict=True):
        getattr(copy, answer)(ask.id)
    assert spent(gate.rollout()) == total


def test_a_call_that_ran_in_another_copy_is_in_a_shared_sum_once():
    gate = Gate(policy(shared=True))
    ask = pay(first := gate.rollout(), 10, ask=True)
    copy = moved(gate, first)
    first.approve(ask.id)
    copy.spend(ask.id)
    assert spent(copy) == 10
