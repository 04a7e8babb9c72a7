"""From whatever the caller has in hand to a `Response`."""

from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from callgate.formats import framing
from callgate.formats.framing import MAX_RESPONSE_BYTES, TOO_LARGE, Gap
from callgate.formats.handmade import checked
from callgate.formats.objects import as_document
from callgate.formats.reader import Reader
from callgate.formats.reading import Reading, recognise
from callgate.formats.request import Request, RequestSource, read_request
from callgate.formats.stops import capped, declared_stop
from callgate.formats.stream import Stream
from callgate.formats.wire import Format
from callgate.formats.wrappers import unwrapped
from callgate.model import Response, ResponseError, Stop
from callgate.tools import SdkObject

Source = Mapping[str, Any] | SdkObject | Iterable[Any] | Stream | Reading | Response | bytes | str
"""A response as `normalize` takes it."""

_UNKNOWN_REQUEST = Request()


def normalize(
    source: Source,
    *,
    request: RequestSource | None = None,
    max_tokens: int | None = None,
    choice: int = 0,
    format: Format | None = None,
    stop_reasons: Mapping[str, Stop] | None = None,
) -> Response:
    """The facts of one response: its calls, how it stopped and what it said.

    Args:
        source: A body, an SDK's object, stream events, a `Stream`, a line of a batch's results, or bytes or text that
            hold JSON, server-sent events, JSON Lines or AWS event frames.
        request: The request that was sent. It gives the token limit, and says whether the model could call tools.
        max_tokens: The token limit, in place of the request's. A response that used it up counts as cut.
        choice: Which of several choices to read.
        format: The format's name, if it should not be told from the source's shape.
        stop_reasons: What stop words mean, where callgate does not know them.

    Returns:
        The facts. Nothing is judged, and no arguments are repaired.

    Raises:
        ResponseError: The source is no response, holds more than one, or is past a limit.
    """
    sent = _UNKNOWN_REQUEST if request is None else read_request(request)
    if max_tokens is None:
        max_tokens = sent.max_tokens
    if isinstance(source, Response):
        return _restated(checked(source) if source.content is None else source, max_tokens, stop_reasons)
    if isinstance(source, Reading):
        reading = source
    else:
        reading = Reading(format, choice)
        reading.feed(_documents(source))
        if isinstance(source, Stream):
            reading.broken = source.broken
    return reading.reader().response(max_tokens, stop_reasons, sent)


def split_turns(data: bytes) -> list[Source]:
    """The sources in a file. JSON Lines or an array of whole bodies is that many turns, and anything else is one.

    Raises:
        ResponseError: The data is past a limit, or a line among whole bodies cannot be read.
    """
    if len(data) > MAX_RESPONSE_BYTES:
        raise ResponseError(TOO_LARGE)
    turns: list[Any] = []
    documents = framing.response_documents(data)
    for document in documents:
        turns.append(document)
        if not isinstance(document, Gap):
            break
    if not turns or framing.has_events(data) or not is_turn(turns[-1]):
        return [data]
    turns += documents
    for turn in turns:
        if isinstance(turn, Gap):
            raise ResponseError(f"The input cannot be read: {turn.why}.")
    # Gemini's chunks look like bodies, and some of its streams put a stop word in each.
    ids = {str(turn.get("responseId")) if isinstance(turn, dict) else "None" for turn in turns}
    return [data] if len(ids) == 1 and ids != {"None"} and turns[0] != turns[-1] else turns


def is_turn(document: Any) -> bool:
    """Whether a parsed document is a whole response by itself: a body, a batch's line, or a list of events."""
    if isinstance(document, dict) and "custom_id" in document:
        return True
    document = unwrapped(document)
    reader = recognise(document)
    return reader.is_whole(document) if reader else isinstance(document, list)


def _restated(response: Response, max_tokens: int | None, declared: Mapping[str, Stop] | None) -> Response:
    stop = response.stop
    if declared and response.raw_stop and stop in ("end", "unknown"):
        stop = declared_stop(response.raw_stop, declared) or stop
    if isinstance(response.content, Reader):
        stop = response.content.held_against(max_tokens, stop)
    else:
        stop = capped(stop, response.output_tokens, max_tokens)
    return response if stop == response.stop else replace(response, stop=stop)


def _documents(source: object) -> Iterable[Any]:
    if (document := source if type(source) is dict else as_document(source)) is not None:
        # boto3's `converse_stream` gives a dict that holds the events.
        if "stream" in document and document.keys() <= {"stream", "ResponseMetadata"}:
            return _documents(document["stream"])
        # Its `invoke_model` gives one that holds the bytes, or the events of a stream.
        if "body" in document and ("ResponseMetadata" in document or "contentType" in document):
            body = document["body"]
            return _documents(body.read(MAX_RESPONSE_BYTES + 1) if hasattr(body, "read") else body)
        return (document,)
    if isinstance(source, Stream):
        return source.documents()
    if isinstance(source, (bytes, str, bytearray, memoryview)):
        if len(source) > MAX_RESPONSE_BYTES:
            raise ResponseError(TOO_LARGE)
        if isinstance(source, bytes):
            return framing.response_documents(source)
        return _collected([source])
    if isinstance(source, Iterable):
        return _collected(source)
    if isinstance(source, AsyncIterable):
        raise ResponseError("An async stream cannot be read here. Read it through `Stream().watch`, and decide that.")
    raise ResponseError(f"A response is a body, an SDK's object, events, bytes or text, not {type(source).__name__}.")


def _collected(events: Iterable[object]) -> Iterator[Any]:
    stream = Stream()
    for event in events:
        stream.feed(event)
    return stream.documents()
