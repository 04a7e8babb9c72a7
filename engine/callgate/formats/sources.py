"""From whatever the caller has in hand to a `Response`."""

import re
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from callgate.formats import framing
from callgate.formats.framing import DONE, MAX_RESPONSE_BYTES, TOO_LARGE, Gap
from callgate.formats.handmade import checked
from callgate.formats.objects import as_document
from callgate.formats.reader import WRONG_SHAPE, Reader
from callgate.formats.request import Request, RequestSource, read_request
from callgate.formats.stops import capped, declared_stop
from callgate.formats.stream import Stream
from callgate.formats.wire import FORMATS
from callgate.formats.wrappers import unwrapped
from callgate.model import Response, ResponseError, Stop, did_you_mean
from callgate.tools import SdkObject

Source = Mapping[str, Any] | SdkObject | Iterable[Any] | Stream | Response | bytes | str
"""A response as `normalize` takes it."""

_UNKNOWN_REQUEST = Request()
_READERS = tuple(FORMATS.values())


def normalize(
    source: object,
    *,
    request: RequestSource | None = None,
    max_tokens: int | None = None,
    choice: int = 0,
    format: str | None = None,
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

    Raises:
        ResponseError: The source is no response, holds more than one, or is past a limit.
    """
    sent = _UNKNOWN_REQUEST if request is None else read_request(request)
    if max_tokens is None:
        max_tokens = sent.max_tokens
    if isinstance(source, Response):
        return _restated(checked(source) if source.content is None else source, max_tokens, stop_reasons)
    if format is not None and format not in FORMATS:
        raise ResponseError(f"There is no format `{format}`.{did_you_mean(format, FORMATS)}")
    reader = _read(_documents(source), _READERS if format is None else (FORMATS[format],), choice)
    if isinstance(source, Stream) and source.broken:
        reader.saw("interrupted")
    return reader.response(max_tokens, stop_reasons, sent)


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
    reader = _recognise(document, _READERS)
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


def _recognise(document: object, readers: tuple[type[Reader], ...]) -> type[Reader] | None:
    if isinstance(document, dict):
        for reader in readers:
            if reader.recognises(document):
                return reader
    return None


def _read(documents: Iterable[Any], readers: tuple[type[Reader], ...], choice: int) -> Reader:
    """Feed the documents to the format that first knows one of them."""
    reader: Reader | None = None
    unknown: list[object] = []
    has_gap = is_wrapped = False
    for document in documents:
        if is_wrapped:
            document = unwrapped(document)
        is_first = reader is None
        if reader is None:
            kind = _recognise(document, readers)
            if kind is None and not is_wrapped and (carried := unwrapped(document)) is not document:
                document, kind, is_wrapped = carried, _recognise(carried, readers), True
            if kind is None:
                _refuse_error(document)
                has_gap = has_gap or not isinstance(document, dict)
                unknown = unknown or [document]
                continue
            reader = kind(choice)
            reader.has_gap = has_gap
        try:
            if document is DONE:
                reader.done()
                continue
            if document.get("error"):
                reader.saw("error")
            reader.feed(document)
        except WRONG_SHAPE:
            if is_first and reader.is_whole(document):
                raise ResponseError(f"This {reader.format} body has a field of the wrong type.") from None
            reader.has_gap = True
    if reader is None:
        raise ResponseError(_not_a_response(unknown[0], readers) if unknown else "The response is empty.")
    return reader


def _refuse_error(document: object) -> None:
    if not isinstance(document, dict):
        return
    is_error = "error" in (document.get("type"), document.get("object"))
    if error := document.get("error") or (is_error and document):
        message = error.get("message") if isinstance(error, dict) else error
        # A server that fails to parse a call quotes it, and arguments must not reach a log.
        said = repr(re.split(r"[{\[<]|raw=", message[:300])[0].strip()) if isinstance(message, str) else "no message"
        raise ResponseError(f"The provider sent an error in place of a response: {said}")


def _not_a_response(first: object, readers: tuple[type[Reader], ...]) -> str:
    if isinstance(first, Gap):
        return f"The input is not JSON, JSON Lines or server-sent events: {first.why}."
    said = f"The input is not a response in a known format ({', '.join(reader.format for reader in readers)})."
    is_message = isinstance(first, dict) and "role" in first
    return f"{said} Pass the whole response: a message alone has no stop reason." if is_message else said
