"""Rollouts go on from the rows that an earlier proxy left in its store.

A sample holds a store's rows, its policy, and the history of each agent that was under way.
"""

import json
from base64 import b64decode
from pathlib import Path

import httpx
import openai
import pytest

from tests.proxy.harness import FORMATS
from tests.proxy.sdks import AGENTS, FUNCTION, Chat
from tests.proxy.turns import REFUSAL, calling


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").glob("*.json")), ids=lambda path: path.stem)
def sample(request):
    return json.loads(request.param.read_text())


@pytest.fixture
def url(sample, start):
    proxy = start(sample["policy"], name=sample["gate"])
    for space, key, value in sample["rows"]:
        with proxy.store.transaction(space) as rows:
            rows.put(key, b64decode(value))
    return proxy.url


@pytest.mark.parametrize(("format", "path"), [*((format, "") for format in FORMATS), ("anthropic", "/r/named")])
def test_a_rollout_keeps_its_counts_its_swaps_and_the_call_whose_result_is_due(format, path, sample, url, provider):
    agent = AGENTS[format](url + path)
    agent.history = sample["histories"][format + path]
    provider.script = [calling("pay"), calling("pay")]
    assert agent.finish().ran == ["pay"]
    sent = json.dumps(provider.requests[0])
    assert "rm a" in sent and REFUSAL in sent and "callgate_" not in sent


def test_siblings_are_told_apart_by_their_earlier_results(sample, url, provider):
    for result, ran in (("denied", []), ("ok", ["pay"])):
        agent = Chat(url)
        agent.history = sample["histories"][f"sibling {result}"]
        provider.script = [calling("pay")]
        assert agent.finish().ran == ran


def test_a_stopped_rollout_stays_stopped(sample, url):
    agent = Chat(url)
    agent.history = sample["histories"]["stopped"]
    with pytest.raises(openai.BadRequestError, match="was stopped"):
        agent.turn()


def test_a_history_that_the_provider_keeps_is_found_by_its_id(url, provider):
    provider.script = [calling("pay")]
    result = {"type": "function_call_output", "call_id": "call_0", "output": "ok"}
    request = {"input": [result], "previous_response_id": "resp_kept", "tools": [{"type": "function", **FUNCTION}]}
    assert httpx.post(f"{url}/v1/responses", json=request).json()["output"][-1]["name"] == "bash"
