"""What a request says about its response: the tools on offer and the token limit. No other module reads requests."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from callgate.formats.announcements import ANNOUNCING, announced_by
from callgate.formats.envelope import Document, parse
from callgate.formats.objects import MAPPINGS, attribute, is_model
from callgate.formats.stops import as_limit
from callgate.model import ResponseError
from callgate.tools import Tools, Toolset
from callgate.tools.built_in import built_in
from callgate.tools.spelling import camel

# Names are in camel case, whichever way the request spells them.
_GROUPS = ("extraBody", "config", "generationConfig", "inferenceConfig", "options", "toolConfig")
"""Keys under which a provider or an SDK nests settings."""
_LIMITS = ("maxCompletionTokens", "maxTokens", "maxOutputTokens", "maxNewTokens", "numPredict", "nPredict")
_CARRIERS = ("body", "params", "request")
"""Keys under which boto3's `invoke_model` or a line of a batch holds the whole request."""
_NUMBERED_MODES = {"2": "ANY", "3": "NONE"}
"""As Google's generated REST clients send them."""
_OWN_KEYS = frozenset({"messages", "input", "contents", "tools"})
"""Keys that show that this is the request itself."""
_TOOL_CHANGES = ANNOUNCING | {"tool_removal"}
_STORED_TOOLS = ("prompt", "cachedContent", "promptVariables")
"""Keys that point to something the provider keeps, which may hold tools that the request does not show."""


@dataclass(frozen=True, slots=True)
class Request:
    """The facts of one request, whatever its provider."""

    tools: Tools | None = None
    """For `Toolset.of`: those that were sent, with any that the history announces. None if the request does not say."""
    max_tokens: int | None = None
    """None if there is no limit."""
    allows_calls: bool = True
    """False if the request offers no tools, or forbids them."""
    forced_tool: str | None = None
    """The one tool that the model was told to call."""
    allowed_tools: frozenset[str] | None = None
    """The only names that the model may call this turn, if the request narrows its tools. Not every server obeys."""

    def toolset(self) -> Toolset | None:
        """The tools that may be called in answer to this request. None if it does not say.

        Raises:
            PolicyError: The tools cannot be read.
        """
        if self.tools is None:
            return None
        offered = Toolset.of(self.tools)
        if self.allowed_tools is None:
            return offered
        allowed = self.allowed_tools
        return Toolset.of([one for one in offered.definitions if {one["name"], one.get("namespace")} & allowed])


RequestSource = Request | Mapping[str, Any] | bytes | str
"""A request's body, as JSON or as the keyword arguments of an SDK's method."""


class _Choice(NamedTuple):
    """`Request.forced_tool` and `Request.allowed_tools`."""

    forced: str | None = None
    allowed: frozenset[str] | None = None


_FREE, _FORBIDDEN = _Choice(), _Choice(allowed=frozenset())


def read_request(request: RequestSource) -> Request:
    """Read a request in any provider's format.

    Args:
        request: The body that was sent, or the keyword arguments that an SDK was given. A `Request` is returned as is.

    Raises:
        ResponseError: It is not a mapping or the JSON of one, or its tools are an iterator.
        PolicyError: Its history announces tools, and its own list of tools cannot be read.
    """
    if isinstance(request, Request):
        return request
    settings = _settings(request)
    tools = _tools(settings)
    choice = _choice(settings)
    allows_calls = choice is not _FORBIDDEN and (bool(tools) or _has_stored_tools(settings))
    return Request(tools, _limit(settings), allows_calls, choice.forced, choice.allowed)


def _one_level(value: Any) -> Document:
    """The fields of a mapping or an SDK's object, and none for anything else, such as an SDK's mark for "omitted"."""
    if isinstance(value, MAPPINGS):
        return camel(value)
    return camel(dict(value)) if is_model(value) else {}


def _fields(request: object) -> Document:
    if isinstance(request, (str, bytes)):
        try:
            request = parse(request.encode() if isinstance(request, str) else request)
        except ValueError:
            raise ResponseError("The request is not JSON. Pass its body, or the arguments given to the SDK.") from None
    if not isinstance(request, MAPPINGS) and not is_model(request):
        raise ResponseError(f"A request is a mapping or the JSON of one, not {type(request).__name__}.")
    return _one_level(request)


def _settings(request: object) -> Document:
    """The request's fields, with those of each group laid over them."""
    settings = _fields(request)
    if _OWN_KEYS.isdisjoint(settings) and (carriers := [key for key in _CARRIERS if key in settings]):
        settings = _fields(settings[carriers[0]])
    for group in _GROUPS:
        if group in settings:
            settings |= _one_level(settings[group])
    return settings


def _limit(settings: Document) -> int | None:
    for key in _LIMITS:
        if key in settings and (limit := as_limit(settings[key])):
            return limit
    return None


def _has_stored_tools(settings: Document) -> bool:
    return any(map(settings.get, _STORED_TOOLS))


def _tools(settings: Document) -> Tools | None:
    sent = _sent(settings)
    # Tools in the request take the place of a stored prompt's.
    if not sent and _has_stored_tools(settings):
        return None
    announced: list[Document] = []
    removed = set()
    for entry in _history(settings):
        # A history is long and nearly always plain data, so this is worth the call that it saves.
        kind = entry.get("type") if type(entry) is dict else attribute(entry, "type")
        if not isinstance(kind, str) or kind not in _TOOL_CHANGES:
            continue
        if kind == "tool_removal":
            removed.add(_name(attribute(entry, "tool")))
        elif definitions := announced_by(kind, entry):
            announced += definitions
            removed -= set(map(_name, definitions))
        elif kind == "tool_addition":
            removed.discard(_name(attribute(entry, "tool")))
    removed.discard(None)

    if removed:
        sent = sent and [tool for tool in sent if _name(tool) not in removed]
        announced = [tool for tool in announced if _name(tool) not in removed]
    if announced:
        return Toolset.of(sent or []).extended(announced)
    return sent


def _sent(settings: Document) -> list[Any] | None:
    """The entries of every list of tools in the request, or None if it has no such list."""
    # Converse takes Claude's built-in tools only among the model's own fields.
    native = attribute(settings.get("additionalModelRequestFields"), "tools")
    sent = None
    for given in settings.get("tools"), settings.get("functions"), native:
        if given is not None and (entries := _entries(given)) is not None:
            sent = [*(sent or ()), *entries]
    return sent


def _entries(tools: object) -> Iterable[Any] | None:
    """The entries of one list of tools, or None for an SDK's mark for "omitted"."""
    if isinstance(tools, list):
        return tools
    if isinstance(tools, Iterator):
        raise ResponseError("The request's tools are an iterator, which can be read only once. Pass a list.")
    if isinstance(tools, Toolset):
        return tools.definitions
    if is_model(tools):
        # Mistral's mark is a model that is false.
        return [tools] if tools else None
    if isinstance(tools, Mapping):
        return [tools]
    return tools if isinstance(tools, Iterable) and not isinstance(tools, (str, bytes)) else None


def _history(settings: Document) -> list[Any]:
    """OpenAI's items, and the blocks of Anthropic's messages."""
    items, messages = settings.get("input"), settings.get("messages")
    entries = list(items) if isinstance(items, (list, tuple)) else []
    for message in messages if isinstance(messages, (list, tuple)) else ():
        content = message.get("content") if type(message) is dict else attribute(message, "content")
        if isinstance(content, list):
            entries += content
    return entries


def _name(holder: object) -> str | None:
    return name if isinstance(name := attribute(holder, "name"), str) else None


def _choice(settings: Document) -> _Choice:
    """What `tool_choice`, or its like in another format, leaves the model free to call."""
    if "functionCallingConfig" in settings and (config := _one_level(settings["functionCallingConfig"])):
        return _gemini_choice(config)
    choice = settings.get("toolChoice") or settings.get("functionCall")
    if not choice or isinstance(choice, str):
        return _FORBIDDEN if choice == "none" else _FREE
    fields = _one_level(choice)
    if fields.get("type") == "none":
        return _FORBIDDEN
    if fields.get("type") == "allowed_tools":
        return _Choice(allowed=_allowed(attribute(fields.get("allowedTools") or fields, "tools")))
    return _Choice(forced=_name(fields.get("function") or fields.get("custom") or fields.get("tool") or fields))


def _gemini_choice(config: Document) -> _Choice:
    mode, names = str(config.get("mode")).upper(), config.get("allowedFunctionNames")
    mode = _NUMBERED_MODES.get(mode, mode)
    if mode.endswith("NONE"):
        return _FORBIDDEN
    if not names or not isinstance(names, (list, tuple)):
        return _FREE
    is_forced = mode.endswith("ANY") and len(names) == 1
    return _Choice(str(names[0]) if is_forced else None, frozenset(map(str, names)))


def _allowed(entries: object) -> frozenset[str] | None:
    """The names in OpenAI's `allowed_tools`. A namespace stands for its tools."""
    if not isinstance(entries, (list, tuple)):
        return None
    allowed = set()
    for fields in map(_one_level, entries):
        kind = str(fields.get("type"))
        if name := _name(fields.get(kind) or fields) or fields.get("serverLabel"):
            allowed.add(str(name))
        else:
            allowed.update(tool["name"] for tool in built_in(kind, fields))
    return frozenset(allowed)
