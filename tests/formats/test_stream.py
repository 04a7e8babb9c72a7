import asyncio

import pytest

from callgate import ResponseError, Stream, normalize
from callgate.formats.reading import Reading
from tests.formats.checks import LS, facts, fed, outcomes
from tests.formats.wires import FORMATS, Turn

TURN = Turn([("bash", LS)])
EVENTS = TURN.events("anthropic")


def failing(events):
    yield from events
    raise ConnectionResetError


async def made_async(events):
    for event in events:
        yield event


def drain(events):
    async def read():
        return [event async for event in events]

    return asyncio.run(read()) if hasattr(events, "__aiter__") else list(events)


both_ways = pytest.mark.parametrize("made", [iter, made_async])


@both_ways
def test_watch_passes_each_event_on_and_keeps_it(made):
    stream = Stream()
    assert drain(stream.watch(made(EVENTS))) == EVENTS
    assert outcomes(stream) == [LS]


@both_ways
@pytest.mark.parametrize("seen", [-3, None])
def test_what_came_before_a_failure_is_decided_as_interrupted(made, seen):
    stream = Stream()
    with pytest.raises(ConnectionResetError):
        drain(stream.watch(made(failing(EVENTS[:seen]))))
    assert outcomes(stream) == ["interrupted_response"]


def test_a_caller_may_leave_the_loop_once_it_has_the_stop_word():
    stream = Stream()
    for event in stream.watch(EVENTS):
        if event["type"] == "message_delta":
            break
    assert outcomes(stream) == [LS]


def test_a_failure_of_events_given_straight_to_decide_is_not_hidden():
    with pytest.raises(ConnectionResetError):
        normalize(failing(EVENTS))


def test_a_stream_can_be_looked_at_midway():
    stream = fed(*EVENTS[:-4])
    assert outcomes(stream) == ["interrupted_response"]
    for event in EVENTS[-4:]:
        stream.feed(event)
    assert outcomes(stream) == outcomes(stream) == [LS]


@pytest.mark.parametrize("format", [format for format in FORMATS if format != "bedrock"])
def test_lines_without_their_ends_are_read_as_lines(format):
    assert facts(fed(*TURN.wire(format).decode().splitlines())) == facts(TURN.events(format))


def test_a_stream_serves_one_response():
    with pytest.raises(ResponseError, match="new one"):
        fed(*EVENTS).watch(EVENTS)


def test_a_stream_takes_bytes_or_events_but_not_both():
    with pytest.raises(ResponseError, match="both"):
        normalize(fed(EVENTS[0], b"data: {}"))


def test_an_event_that_was_refused_is_not_forgotten():
    stream = fed(*EVENTS)
    with pytest.raises(ResponseError):
        stream.feed(7)
    assert outcomes(stream) == ["interrupted_response"]


def test_a_stream_that_went_past_the_limit_stays_refused():
    stream = fed(TURN.wire("anthropic"))
    with pytest.raises(ResponseError, match="256 MiB"):
        stream.feed(bytes(2**28))
    with pytest.raises(ResponseError, match="256 MiB"):
        normalize(stream)


def test_an_async_iterator_given_to_decide_is_pointed_to_watch():
    with pytest.raises(ResponseError, match="watch"):
        normalize(made_async(EVENTS))


@pytest.mark.parametrize("format", FORMATS)
def test_a_reading_takes_events_as_they_arrive_and_changes_none(format):
    said = Turn([("ls", {"path": "a"})])
    events, reading = said.events(format), Reading(format)
    for event in events:
        reading.feed([event])
    response = normalize(reading)
    assert (response.stop, [call.args for call in response.calls]) == ("end", [{"path": "a"}])
    assert events == said.events(format)

    broken = Reading()
    broken.feed(events)
    broken.broken = True
    assert normalize(broken).stop == "interrupted"
