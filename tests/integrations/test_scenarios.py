"""Every scenario through every real framework, without and with callgate. The docs' table is what is measured here."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from callgate import Gate
from tests.integrations import drivers
from tests.integrations.provider import TASK
from tests.integrations.scenarios import POLICY, SCENARIOS, STATUS, records

DOCS = Path(__file__).parents[2] / "docs" / "frameworks.md"
SINGLE_CALLS = ("fastmcp", "hook")

CELLS = [
    pytest.param(framework, scenario, id=f"{framework}-{re.sub(r'[^a-z_]+', '-', scenario.title.lower()).strip('-')}")
    for framework in drivers.MODULES
    for scenario in SCENARIOS
    if framework != "verifiers" and (framework not in SINGLE_CALLS or not scenario.needs_response)
]


def documented(column, framework, scenario):
    section = DOCS.read_text(encoding="utf-8").partition("## Measured behaviour\n")[2]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if line.startswith("|")]
    fates = {row[0]: row for row in rows}[scenario.title][rows[0].index(f"`{framework}`")].split(" → ")
    return {"Without callgate": fates[0], "With callgate": fates[-1]}[column]


def fate(driver, scenario, ending):
    """What became of the scenario's last call."""
    if scenario.turn.calls[-1][0] in driver.names:
        return "asks" if driver.asked else "runs"
    if ending.stop_reason:
        return "stops"
    answered = getattr(driver, "results", None) or driver.provider.requests[TASK][1:]
    return "rejects" if answered else "ends"


@pytest.mark.parametrize(("framework", "scenario"), CELLS)
def test_without_callgate_a_framework_does_what_the_docs_say(framework, scenario, provider):
    driver = drivers.load(framework).Driver(provider, api=scenario.api)
    provider.play(scenario.turn)
    try:
        measured = fate(driver, scenario, driver.run())
    except Exception:
        assert provider.requests[TASK], "it failed before it reached the provider"
        measured = "raises"
    shown = f"**{measured}**" if measured == "runs" and scenario.needs_response else measured
    assert shown == documented("Without callgate", framework, scenario)


@pytest.mark.parametrize(("framework", "scenario"), CELLS)
def test_with_callgate_each_call_gets_the_designs_action(framework, scenario, provider, tmp_path):
    log = tmp_path / "log"
    options = {"log": log} if framework == "hook" else {}
    driver = drivers.load(framework).Driver(provider, Gate(POLICY, log=log), api=scenario.api, **options)
    scenario = as_it_applies(scenario, framework)
    provider.play(scenario.turn)

    if (framework, scenario.api, scenario.turn.stop) == ("openai_agents", "anthropic", None):
        with pytest.raises(Exception, match="Stream ended before a finish_reason"):  # LiteLLM's own check
            driver.run()
        assert (driver.ran, documented("With callgate", framework, scenario)) == ([], "raises")
        return
    ending = driver.run()

    decided = records(log, "decision")
    assert [(one["action"], one.get("rule")) for one in decided] == scenario.decisions
    answers = {one["id"]: one for one in records(log, "answer")}
    assert len(records(log, "answer")) == sum(action == "ask" for action, _ in scenario.decisions)
    final = [answers.get(one["id"], one) for one in decided]
    assert sorted(driver.names) == sorted(one["tool"] for one in final if one["action"] == "execute")
    if final[-1]["action"] == "stop":
        assert len(provider.requests[TASK]) <= 1
    elif framework == "inspect_ai" and scenario.turn.stop == "model_context_window_exceeded":
        assert len(provider.requests[TASK]) == 1  # Its `react` agent ends by itself when the window is full.
    else:
        results = driver.results if framework in SINGLE_CALLS else provider.results()
        for one, result in zip(final, results, strict=True):
            assert (f"ran {one['tool']}" if one["action"] == "execute" else one["message"]) in result
    if framework == "fastmcp" and final[-1]["action"] == "stop":
        assert "did not run" in driver.results[-1]
        ending.stop_reason = final[-1]["stop_reason"]
    assert ("fraud" in (ending.stop_reason or "")) == (final[-1]["action"] == "stop")
    assert fate(driver, scenario, ending) == documented("With callgate", framework, scenario)


def as_it_applies(scenario, framework):
    if framework in SINGLE_CALLS and scenario.decisions[-1][0] == "stop":
        # With no turn there are no siblings, but a call that comes later is stopped too.
        turn = replace(scenario.turn, calls=[scenario.turn.calls[-1], STATUS][: 2 if framework == "fastmcp" else 1])
        return replace(scenario, turn=turn, decisions=scenario.decisions[::-1][: len(turn.calls)])
    if (framework, scenario.api, scenario.turn.stop) == ("hud", "chat", None):
        # hud never streams Chat, so it gets a body with no finish reason.
        return replace(scenario, decisions=[("reject", "truncated_arguments")])
    return scenario
