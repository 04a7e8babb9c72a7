"""The markers with which chat templates write a call, and which calls a text attempts. No other module knows them.

The scanner finds where each call begins and whether it ends. It makes no arguments out of markup, so nothing that
it finds can run. Each stretch of the text is walked once.
"""

import re
from dataclasses import dataclass
from typing import Literal

Notation = Literal["json", "tags", "code"]


@dataclass(slots=True)
class Attempt:
    """A call that a text begins."""

    name: str
    """Empty if the text does not show it."""
    closed: bool
    """Whether the arguments reach their end. The tag around them may be missing, as it is when it is a stop string."""
    start: int
    """Where its markup begins in the text."""
    end: int
    """Where its body ends."""
    body: str = ""
    """The markup that holds the arguments, as far as it goes."""
    notation: Notation = "json"
    values: tuple[str, ...] = ()
    """The text of each whole argument, if the notation is `tags`. In Python, each string up to its first escape."""
    lacks: str = ""
    """The closing tag, if the text ends between two arguments, where that tag alone would close the call."""
    is_doubtful: bool = False
    """Whether it could be data or an example: it has no tag, or stands in the middle of a sentence."""
    closers: tuple[str, ...] = ()
    """What the template writes after the body to close the call, such as a list's bracket and then a tag."""

    @property
    def holds_closing_tag(self) -> bool:
        """Whether an argument holds a tag at which a parser may take the value or the call to be over."""
        if self.notation == "tags":
            return any(map(_CLOSING_TAG.search, self.values))
        return any(tag.strip() in self.body for tag in self.closers if "<" in tag)


@dataclass(frozen=True, slots=True)
class _Marker:
    """One way to begin a call. `tag`, `head` and `again` are patterns, which may have the group `name`."""

    tag: str
    head: str
    """What follows the tag in a call, up to the arguments. Without it, the text only mentions the tag."""
    notation: Notation = "json"
    again: str = ""
    """What leads to the next call, where one tag holds a list of them."""
    value: str = ""
    """The element that holds an argument, and what follows its name in the opening tag, if the notation is `tags`."""
    call: str = ""
    """The element whose end closes the call, if the notation is `tags`."""
    is_faint: bool = False
    """Whether prose could look the same, so that it is no call in the middle of a sentence."""


@dataclass(frozen=True, slots=True)
class Prose:
    """What a completion holds beside its calls, without the template's tokens."""

    thought: str
    said: str


_NAME = r"(?P<name>\w[\w.:/-]{0,127}+)"
_OBJECT = r"""\s*+(?=\{\s*+(?:["'}]|\w++:|\Z))"""
_LIST = rf"\s*+\[?{_OBJECT}"
_NEXT_OBJECT = rf'\s*+[,;]{_OBJECT}|\s*+,\s*+\Z|\s*+(?=\{{\s*+"(?:name|type": ?"function)")'
_FUNCTION = rf"[\s,\[]*+{_NAME}(?=\()"
_NEXT_FUNCTION = rf"{_FUNCTION}|,\s*+[\w.]++\Z"
_PREFIX = r"(?:\w{1,16}:|｜DSML｜ ?)?"
_TOOL_CALL = r"<(?:\w{1,16}[:_])?tool_call>"
_TOOL_CODE = r"tool_code\s++(?:print\()?default_api\."
_NEVER = "(?!)"

_MARKERS = (
    # Hermes, and Qwen up to 3.
    _Marker(_TOOL_CALL, _LIST, again=_NEXT_OBJECT),
    # GLM.
    _Marker(_TOOL_CALL, rf"\s*+{_NAME}\s*+(?=<arg_key>)", "tags", value="arg_value>", call="tool_call"),
    _Marker(_TOOL_CALL, rf"\n?{_NAME}\n?(?=</tool_call>|\Z)", "tags", call="tool_call", is_faint=True),
    # What a model makes up between those tags.
    _Marker(_TOOL_CALL, rf"\s*+{_NAME}(?=[({{][^<]*+</tool_call>)", "code", is_faint=True),
    _Marker(_TOOL_CALL, r"\n(?=\s*+[^<]++</tool_call>)", "tags", call="tool_call", is_faint=True),
    # Qwen's XML, Seed and Nemotron.
    _Marker("<function=", rf"{_NAME}>(?=\s*+(?:<parameter|</function>))", "tags", value="parameter=", call="function"),
    _Marker("<function=", rf"{_NAME}>(?=\s*+\Z)", "tags", call="function", is_faint=True),
    # Llama.
    _Marker("<function=", rf"{_NAME}>?{_OBJECT}"),
    _Marker(r"<\|python_tag\|>", _LIST, again=_NEXT_OBJECT),
    # Calls written as Python: Llama, LFM and Olmo.
    _Marker(r"<\|(?:python_tag|python_start|tool_call_start)\|>|<function_calls>", _FUNCTION, "code", _NEXT_FUNCTION),
    # Mistral, old and new.
    _Marker(r"\[TOOL_CALLS\]", _LIST, again=_NEXT_OBJECT),
    _Marker(r"\[TOOL_CALLS\]", rf"{_NAME}(?:\[CALL_ID\]\w*+)?(?:\[ARGS\])?{_OBJECT}"),
    # DeepSeek V3 and V3.1.
    _Marker("<｜tool▁call▁begin｜>", rf"function<｜tool▁sep｜>{_NAME}\s*+```(?:json)?{_OBJECT}"),
    _Marker("<｜tool▁call▁begin｜>", rf"{_NAME}<｜tool▁sep｜>{_OBJECT}"),
    # Claude, MiniMax, and DeepSeek from V3.2 on.
    _Marker(
        f"<{_PREFIX}invoke name=",
        rf'"{_NAME}">(?=\s*+(?:<{_PREFIX}parameter|</{_PREFIX}invoke>|\Z))',
        "tags",
        value="parameter name=",
        call="invoke",
    ),
    # MiniCPM.
    _Marker(
        "<function name=",
        rf'"{_NAME}">(?=<param name=|</function>|\Z)',
        "tags",
        value="param name=",
        call="function",
    ),
    # Kimi.
    _Marker(
        r"<\|tool_call_begin\|>",
        r"\s*+(?:functions\.)?(?P<name>[\w.-]{1,128}+)(?::\d++)?\s*+<\|tool_call_argument_begin\|>\s*+",
    ),
    # Harmony, also from a server that leaves out its special tokens.
    _Marker(r"to=functions\.", rf"{_NAME}(?:\s|<\|\w++\|>|commentary|analysis|json|code){{0,12}}+{_OBJECT}"),
    _Marker(r"to=functions\.", rf"{_NAME}(?=\s*+<\|)(?:\s|<\|\w++\|>|\w++){{0,12}}+\Z"),
    # Gemma.
    _Marker(r"<\|tool_call>|<start_function_call>", rf"call:{_NAME}(?=\{{)", "code"),
    # Granite, Phi, Command, Jamba and older Nemotron.
    _Marker(r"<\|(?:tool_call|START_ACTION)\|>|<(?:tool_calls|TOOLCALL|function_call)>", _LIST, again=_NEXT_OBJECT),
    _Marker(r"functools(?=\[\{)", _LIST, again=_NEXT_OBJECT),
    # LM Studio, and Qwen's coder models, which borrow the tag of their tools' definitions.
    _Marker(r'\[TOOL_REQUEST\]|<tools>(?=\s*+\{\s*+"name": ?"[\w.-]++",\s*+"arguments")', _OBJECT),
    # Gemini, whose fence is part of its markup and no quotation.
    _Marker(rf"```{_TOOL_CODE}|{_TOOL_CODE}", rf"{_NAME}(?=\()", "code"),
    _Marker("call:default_api:", rf"{_NAME}(?=\{{)", "code"),
    # These only announce calls, which matters when the text ends before the first.
    _Marker(
        rf"<{_PREFIX}function_calls>|<｜DSML｜ ?(?:tool_)?calls>|<｜tool▁calls▁begin｜>|<\|tool_calls_section_begin\|>",
        _NEVER,
    ),
)
# Llama may write calls with no tag, in JSON or in Python. They count only as the start of a text.
_UNTAGGED = (
    # A tool's definition is no call.
    _Marker(
        "",
        r'\s*+(?:\[\s*+)?(?=\{\s*+(?:"type": ?"function",\s*+)?"name": ?"[\w.-]++",\s*+"'
        r'(?:(?:parameters|arguments)": ?\{(?!\s*+"(?:type": ?"object"|properties"))|(?:par|arg)\w*+"?:? ?\Z))',
        again=_NEXT_OBJECT,
    ),
    _Marker("", rf"\s*+\[(?=[a-z]){_NAME}(?=\((?:\w++=|\)[],]|\w*+\)?\Z))", "code", _NEXT_FUNCTION),
)
# A tag that looks like XML closes as in XML. Any other that is not listed here has nothing to close it.
_CLOSERS = {
    "<function=": "</function>",
    "<|python_start|>": "<|python_end|>",
    "<|tool_call_start|>": "<|tool_call_end|>",
    "<｜tool▁call▁begin｜>": "<｜tool▁call▁end｜>",
    "<｜tool▁calls▁begin｜>": "<｜tool▁calls▁end｜>",
    "<|tool_call_begin|>": "<|tool_call_end|>",
    "<|tool_calls_section_begin|>": "<|tool_calls_section_end|>",
    "to=functions.": "<|call|>",
    "<|tool_call>": "<tool_call|>",
    "<start_function_call>": "<end_function_call>",
    "<|START_ACTION|>": "<|END_ACTION|>",
    "[TOOL_REQUEST]": "[END_TOOL_REQUEST]",
}
_END_OF_TURN = (
    r"<\|(?:im_end|eo[tm](?:_id)?|endoftext|end_of_text|end|return|call|user|observation)\|>"
    r"|<｜end▁of▁sentence｜>|</s>|<(?:seed:)?eos>|<end_of_turn>|<turn\|>|<\|tool_response>|\[e~\["
)
_START_OF_REASONING = re.compile(
    r"\s*+(?:<(?:seed:)?think>|\[THINK\]|<\|channel>thought|(?P<harmony><\|channel\|>analysis<\|message\|>))"
)
_END_OF_REASONING = re.compile(r"</(?:seed:)?think>|\[/THINK\]|<channel\|>")
_END_OF_HARMONY_MESSAGE = re.compile(r"<\|end\|>")
_TEMPLATE_TOKEN = re.compile(rf"{_END_OF_TURN}|<\|start\|>assistant|<\|channel\|>\w*+|<\|message\|>")

# Each alternative starts with a literal character, which lets `re` skip ahead.
_TAG = re.compile("|".join(dict.fromkeys(marker.tag for marker in _MARKERS)))
# Every tag holds one of these parts, which are much quicker to find.
_PARTS_OF_ANGLED_TAGS = ("_call", "<function", "<|", "｜", "invoke name=", "<TOOLCALL", "<tools>")
_PARTS_OF_OTHER_TAGS = ("[TOOL_", "to=functions.", "functools[", "default_api")
_TAG_OR_CODE = re.compile(rf"{_TAG.pattern}|```*+|~~~++|\n\n(?:(?: {{4}}|\t).*+\n?)++|`")
_HEADS = [(marker, re.compile(f"(?:{marker.tag})(?:{marker.head})")) for marker in _MARKERS]
_UNTAGGED_HEADS = [(marker, re.compile(marker.head)) for marker in _UNTAGGED]
_NAME_FIELD = re.compile(rf"""["'](?:tool_)?name["']\s*+:\s*+["']{_NAME}["']""")

# A string that never ends takes the rest of the text. A tag outside any string shows that a bracket is missing.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_BRACKETS: dict[Notation, re.Pattern[str]] = {
    "json": re.compile(rf"{_STRING}|\[TOOL_CALLS\]|[][{{}}<]", re.DOTALL),
    "code": re.compile(
        rf"""(<\|"\|>|<escape>).*?(?:\1|\Z)|{_STRING}|'(?:[^'\\]++|\\.)*+'?|[][{{}}()<]""",
        re.DOTALL,
    ),
}
_ELEMENT = re.compile(rf"<(?P<end>/)?{_PREFIX}(?P<element>\w++)(?:[ =][^<>\n]*+)?>")
_CLOSING_TAG = re.compile(rf"</{_PREFIX}(?:tool_call|function|function_calls|invoke|parameter|param|arg_value)>")
_FINISHED = re.compile(rf"(?:{_END_OF_TURN}|</{_PREFIX}tool_call>)\Z")
_NO_ANSWER = re.compile(rf"\s*+(?:{_END_OF_TURN})?\s*+\Z")
_AFTER_A_WORD = re.compile(r"""(?:[^\W\d] |["'(“‘])\Z""")
_AFTER_A_SPACE = re.compile(r"""(?:[^\s>] |["'(“‘])\Z""")
_BETWEEN_WORDS = re.compile(r"(?:\w |`)<[^>]++>[ `,.]")
_LONGEST_STUMP = 256
_LONGEST_TAG = 64


def find_attempts(text: str, *, quoted: bool = False) -> list[Attempt]:
    """The calls that a text attempts, in order. Those in its reasoning count only if no answer follows.

    Args:
        text: What a model wrote.
        quoted: Also take markup that is quoted as code or in a sentence, as many parsers do.

    Returns:
        One attempt for each call. A tag that the text only mentions gives none.
    """
    parts = _PARTS_OF_ANGLED_TAGS + _PARTS_OF_OTHER_TAGS if "<" in text else _PARTS_OF_OTHER_TAGS
    may_have_tag = any(map(text.__contains__, parts))
    if not may_have_tag and '"name"' not in text and not text.lstrip().startswith("["):
        return []
    start = _start_of_answer(text)
    if not (may_have_tag and _TAG.search(text, start)) and not _find_untagged_head(text, start):
        return []
    return _scan(text, start, quoted=quoted)


def find_drafts(text: str) -> list[Attempt]:
    """The calls that a model wrote in its reasoning, before it went on to an answer."""
    start = _start_of_answer(text)
    return _scan(text[:start], 0, quoted=True) if start else []


def ends_in_reasoning(text: str) -> bool:
    """Whether a text shows reasoning and nothing after it."""
    closing = _end_of_reasoning(text)
    return bool(_NO_ANSWER.match(text, closing.end()) if closing else _START_OF_REASONING.match(text))


def whole_calls(text: str) -> str:
    """A completion up to the end of its last whole call, for a parser that gives up on a turn that was cut.

    Give the result to your parser, and the completion itself to `decide_calls`, which then refuses the call that was
    cut. No argument is ever completed: only the tags around a whole call are closed.

    Args:
        text: The completion, decoded with its special tokens.

    Returns:
        That part of the completion, with the tags that close it. If the completion has no whole call, or nothing is
        left open after its last, it is returned as it is.

    Raises:
        TypeError: `text` is not a string.
    """
    if not isinstance(text, str):
        raise TypeError(f"`text` must be the decoded completion, not {type(text).__name__}.")
    attempts = find_attempts(text)
    last = next((attempt for attempt in reversed(attempts) if attempt.closed), None)
    if last is None:
        return text
    announcements = (_announcement(text, attempt) for attempt in reversed(attempts) if attempt.start <= last.start)
    closers = [*last.closers, _closer(next(filter(None, announcements), ""))]
    rest = text[last.end :]
    if last is attempts[-1] and (last.is_doubtful or all(closer.strip() in rest for closer in closers)):
        return text
    return text[: last.end] + "".join(closers)


def read_prose(text: str, first: Attempt | None) -> Prose:
    """What a completion holds before its first call, or all of it if it has none."""
    if first:
        text = text[: first.start].rstrip().removesuffix(_announcement(text, first))
    opening = _START_OF_REASONING.match(text)
    start = opening.end() if opening else 0
    if closing := _end_of_reasoning(text):
        thought, said = text[start : closing.start()], text[closing.end() :]
    else:
        thought, said = (text[start:], "") if opening else ("", text)
    return Prose(thought.strip(), _TEMPLATE_TOKEN.sub("", said).strip())


def is_finished(text: str) -> bool:
    """Whether a completion ends with the token that ends a turn or a call, so that the model itself ended it."""
    return _FINISHED.search(text.rstrip()[-_LONGEST_TAG:]) is not None


def _scan(text: str, position: int, *, quoted: bool) -> list[Attempt]:
    attempts: list[Attempt] = []
    if found := _find_untagged_head(text, position):
        position = _read_calls(text, *found, attempts)
    signs, stump = _TAG if quoted else _TAG_OR_CODE, None
    while sign := signs.search(text, position):
        position = sign.end()
        if sign[0].startswith("\n"):
            continue  # An indented block of code.
        if sign[0].endswith(("`", "~")):
            position = _end_of_code(text, sign)
            continue
        may_be_mention = not quoted and _is_within_sentence(text, sign.start())
        if found := _find_head(text, sign.start(), may_be_mention=may_be_mention):
            position = _read_calls(text, *found, attempts)
            stump = None
        elif stump is None and not may_be_mention and _is_stump(text, sign):
            stump = Attempt("", closed=False, start=sign.start(), end=len(text))
    return [*attempts, stump] if stump else attempts


def _end_of_reasoning(text: str) -> re.Match[str] | None:
    if opening := _START_OF_REASONING.match(text):
        return (_END_OF_HARMONY_MESSAGE if opening["harmony"] else _END_OF_REASONING).search(text)
    # The prompt may have opened the reasoning, or there is none and the tag stands in an argument.
    closing = _END_OF_REASONING.search(text)
    return None if closing is None or _is_in_an_argument(text, closing.start()) else closing


def _is_in_an_argument(text: str, position: int) -> bool:
    """A call that is never closed may be a draft that the model gave up, unless no thought comes before it."""
    if not _TAG.search(text, 0, position) and not _find_untagged_head(text, 0):
        return False
    attempts = _scan(text, 0, quoted=True)
    around = next((attempt for attempt in attempts if attempt.start < position < attempt.end), None)
    if around is None:
        return False
    before = _TEMPLATE_TOKEN.sub("", _TAG.sub("", text[: attempts[0].start]))
    return around.closed or not before.strip() or "<think>" in text[around.start : position]


def _start_of_answer(text: str) -> int:
    """Where the reasoning ends, or 0 if there is none or nothing follows it."""
    closing = _end_of_reasoning(text)
    return 0 if closing is None or _NO_ANSWER.match(text, closing.end()) else closing.end()


def _announcement(text: str, attempt: Attempt) -> str:
    """The tag right before an attempt, as `<tool_call>` is before `<function=`. Empty if there is none."""
    before = text[max(attempt.start - _LONGEST_TAG, 0) : attempt.start].rstrip()
    tag = _TAG.fullmatch(before, max(before.rfind("<"), 0))
    return tag[0] if tag else ""


def _closer(tag: str) -> str:
    if tag in _CLOSERS:
        return _CLOSERS[tag]
    return f"\n</{tag[1:]}" if re.fullmatch(r"<[^|]+>", tag) else ""


def _closers(head: re.Match[str]) -> tuple[str, ...]:
    """What closes all that was opened between the start of a call and its bracketed arguments."""
    tag = _TAG.match(head.string, head.start())
    bracket = "]" if head[0].count("[") > head[0].count("]") else ""
    fence = "\n```" if "```" in head[0] else ""
    return bracket, fence, _closer(tag[0]) if tag else ""


def _find_head(text: str, start: int, *, may_be_mention: bool) -> tuple[_Marker, re.Match[str]] | None:
    for marker, pattern in _HEADS:
        if (head := pattern.match(text, start)) and not (marker.is_faint and may_be_mention):
            return marker, head
    return None


def _find_untagged_head(text: str, start: int) -> tuple[_Marker, re.Match[str]] | None:
    return next(((marker, head) for marker, pattern in _UNTAGGED_HEADS if (head := pattern.match(text, start))), None)


def _is_within_sentence(text: str, start: int) -> bool:
    """Templates put a tag on a new line or right after the text. A writer puts a space or a quotation mark first."""
    return text[start] in "<[" and _AFTER_A_SPACE.search(text, max(start - 2, 0), start) is not None


def _is_stump(text: str, tag: re.Match[str]) -> bool:
    """Whether the text ends so soon after a tag that the call has no head yet."""
    if len(text) - tag.end() > _LONGEST_STUMP:
        return False
    rest = text[tag.end() :].strip()
    is_prose = re.search(r"^[.,:;!?)*|]|\w\S? +\w|[^\0-\x7f]|(?<!functions)\.\Z", re.sub("<[^>]*>?", "\n", rest))
    return not is_prose and not rest.startswith("</")


def _end_of_code(text: str, opening: re.Match[str]) -> int:
    """Where the span or the fenced block ends. A block that is never closed takes the rest of the text."""
    fence = opening[0]
    if fence[0] == "`" and (span := re.compile(rf".*?(?<!`){fence}(?!`)").match(text, opening.end())):
        return span.end()
    if len(fence) < 3:
        return opening.end()
    closing = re.compile(rf"\n[ \t>]*+{fence}++(?!\w)|{fence}$", re.MULTILINE).search(text, opening.end())
    return closing.end() if closing else len(text)


def _read_calls(text: str, marker: _Marker, first: re.Match[str], attempts: list[Attempt]) -> int:
    """Add the calls under one tag to `attempts`, and return where they end."""
    is_doubtful = not marker.tag or bool(_AFTER_A_WORD.search(text, max(first.start() - 2, 0), first.start()))
    closers = () if marker.notation == "tags" else _closers(first)
    read = _read_elements if marker.notation == "tags" else _read_brackets
    head: re.Match[str] | None = first
    while head:
        attempt = read(text, marker, head)
        attempt.is_doubtful, attempt.closers = is_doubtful and attempt.closed, closers
        attempts.append(attempt)
        end = attempt.end
        head = re.compile(marker.again).match(text, end) if marker.again and attempt.closed else None
    if text.startswith("\n```<", end):
        # DeepSeek's fence around the arguments must not open a block of code.
        return end + len("\n```")
    return end


def _read_brackets(text: str, marker: _Marker, head: re.Match[str]) -> Attempt:
    depth, end, closed = 0, len(text), False
    strings: list[str] = []
    for token in _BRACKETS[marker.notation].finditer(text, head.end()):
        if token[0] in ("<", "[TOOL_CALLS]"):
            end = token.start()
            break
        if token[0] in ("{", "[", "("):
            depth += 1
        elif token[0] in ("}", "]", ")"):
            depth -= 1
            if depth <= 0:
                end, closed = token.end(), True
                break
        elif depth == 1 and text[token.start() - 1] == "=":
            strings.append(token[0].partition("\\")[0])
    body = text[head.end() : end]
    name = head.groupdict().get("name") or _name_field(body)
    return Attempt(name, closed, head.start(), end, body, marker.notation, tuple(strings))


def _name_field(body: str) -> str:
    """An argument may be called `name` too, but the call's own comes before or after all of them."""
    if first := _NAME_FIELD.match(body[1:].lstrip()):
        return first["name"]
    names: list[str] = _NAME_FIELD.findall(body)
    if not names:
        return ""
    return names[-1] if body[1:].lstrip().startswith(('"arguments"', '"parameters"')) else names[0]


def _read_elements(text: str, marker: _Marker, head: re.Match[str]) -> Attempt:
    """A value may hold markup of its own, so the call's closing tag counts only outside every value."""
    name, start = head.groupdict().get("name") or "", head.end()
    element = re.split("[ =>]", marker.value)[0]
    spans: list[tuple[int, int]] = []
    depth, value_start, value_end = 0, start, start
    end, closed = len(text), False
    for tag in _ELEMENT.finditer(text, start):
        if tag["element"] == marker.call and tag["end"] and depth == 0:
            end, closed = tag.end(), True
            break
        if tag["element"] != element:
            continue
        if not tag["end"]:
            # A value may mention the element, as in `ls <parameter>`, `<parameter name="a"/>` or `an <arg_value> tag`.
            is_in_sentence = depth > 0 and _BETWEEN_WORDS.search(text, tag.start() - 2, tag.end() + 1)
            if marker.value in tag[0] and not tag[0].endswith("/>") and not is_in_sentence:
                if depth == 0:
                    value_start = tag.end()
                depth += 1
        elif depth > 1:
            depth -= 1
        elif depth == 1 or spans:
            if depth == 0:
                spans.pop()  # The closing tag before this one was part of the value.
            spans.append((value_start, tag.start()))
            depth, value_end = 0, tag.end()
    lacks = "" if closed or text[value_end:].strip() else f"</{marker.call}>"
    values = tuple(text[slice(*span)] for span in spans)
    return Attempt(name, closed, head.start(), end, text[start:end], "tags", values, lacks)
