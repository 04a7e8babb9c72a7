"""The ways in which code, config and commands give a value to a name.

`value_of` is handed the place of a secret's name, tries each way in `_WAYS`, and returns the place of the value.
The text's language is not known, so in doubt too much is masked, such as the call in `token = fetch()`.
No way looks further than a fixed distance, except to read the value that it returns, so the cost is linear.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from callgate.trace import values
from callgate.trace.secret_names import SHORT_NAMES, letters
from callgate.trace.values import QUOTE, Span

FOLLOWS_A_NAME = r"""[\s\\"'`\[\]()=:?!<>,%&+|*：＝”]"""
"""Every way starts with one of these."""

_NEAR = 80
_SAME_OBJECT = 400
_LONGEST_ELEMENT = 8192

_Q = r"""(?:\\{0,15}["'`])"""
_QUOTES = ('"', "'", "`")
_COLONS = ":："
_SPACE = r"(?:[ \t]|\\\r?\n){1,80}+"
_TYPE = r"""(?:[\w.&*?<>|\[\], ]|'static){1,80}?"""
_PLAIN_TYPE = r"(?i:str|string|bytes|int|number|bool|boolean|any|secretstr)"

_indentation = re.compile(r"[ \t]*(?:- )?").fullmatch
_declared_type = re.compile(
    rf"[?!]? ?: ?{_TYPE}(?= =[ \n])|[?!]?: ?{_PLAIN_TYPE}(?==)"
    rf"| +(?:As )?(?:\[\]byte|{_PLAIN_TYPE})(?= *:?=)|\[\w{{0,20}}\]"
).match
_operator = re.compile(
    rf"(?P<closed>{_Q}?\]?|\*\*)(?P<gap>[ \t]{{0,80}})"
    rf"(?P<sign>:{{1,2}}=|=>|<-|(?:\?\??|\+|\|\|)=|=(?!=)|:(?!:|//)(?:\*\*)?|%3[aAdD]|[：＝]|[!=]==?(?= ?{QUOTE}))"
    r"[ \t]{0,80}"
).match
_value_on_next_line = re.compile(rf"\\?\r?\n\s{{0,80}}(?={QUOTE}|[\[{{](?!\w+\]))").match
_heredoc = re.compile(r"""<<[-~<]?['"]?(\w{1,40})['"]?\r?\n""").match
_no_secret = re.compile(
    rf"""(?:(?:None|null|nil|undefined|[Tt]rue|[Ff]alse|(?:Optional\[)?{_PLAIN_TYPE}\]?(?:\ \|\ None)?(?:\).*)?
    |(?:(?:Bearer|Basic|token)\ )?(?:\$[A-Z_]{{2,64}}|\$\{{\w{{1,64}}\}}|\$?\{{\{{\ ?[\w.]{{1,64}}\ ?\}}\}})
    |process\.env\.\w{{1,64}}|os\.(?:environ|environ\.get|[gG]etenv)[(\[]["']\w{{1,64}}["'][)\]]|\[masked\])
    [,;:)]{{0,3}})?""",
    re.VERBOSE,
).fullmatch
_next_row = re.compile(r"\s{0,80},\s{0,80}(?=\((?!\]))").match
_lone_word = re.compile(r"\r?\n[^\s:=]{1,200}(?=\r?\n|\Z)").match
_long_key = re.compile(r"\s{0,80}[\w+/=-]{20}").match
_sentence = re.compile(r"[^\W\d_]{1,24},? [^\d\s]").match
_looks_secret = re.compile(r"(?=[^\s\d]{0,64}\d)(?:\S{8}|[\d-]{4})").match


@dataclass(slots=True)
class Name:
    """A secret's name in a text."""

    text: str
    start: int
    end: int
    in_prose: bool = False
    """The text is written for people, so a colon may only start the rest of a sentence."""

    @property
    def word(self) -> str:
        """The name as it is written."""
        return self.text[self.start : self.end]

    @property
    def quote(self) -> str | None:
        """The quote just before the name, with the backslashes that escape it."""
        found = self.text.endswith(_QUOTES, 0, self.start) and self.after(_Q)
        return found[0] if found else None

    @property
    def indent(self) -> int | None:
        """The name's column, if only spaces and the dash of a list stand before it on its line."""
        nearby = max(self.start - _NEAR, 0)
        line_start = self.text.rfind("\n", nearby, self.start) + 1
        if (line_start or not nearby) and _indentation(self.text, line_start, self.start):
            return self.start - line_start
        return None

    def after(self, pattern: str) -> re.Match[str] | None:
        """The match of `pattern` that ends where the name starts, if there is one nearby."""
        return _at_the_end(pattern).search(self.text, max(self.start - _NEAR, 0), self.start)

    def before(self, pattern: str) -> re.Match[str] | None:
        """The match of `pattern` that starts where the name ends."""
        return _compiled(pattern).match(self.text, self.end)


_compiled = cache(re.compile)  # Asking `re`'s own cache takes longer than most of these matches.


@cache
def _at_the_end(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern})\Z")


def value_of(name: Name) -> Span | None:
    """Where the value lies that the text gives to `name`. None if it gives none, or only a type or a reference."""
    for way in _WAYS:
        if span := way(name):
            return None if span.end - span.start < 200 and _no_secret(name.text[span.start : span.end]) else span
    return None


def _assigned(name: Name) -> Span | None:
    """`name=x`, `name: x`, `"name" => x`, `name: string = x` and `name == "x"`."""
    text = name.text
    declared = _declared_type(text, name.end)
    operator = _operator(text, declared.end() if declared else name.end)
    if not operator:
        return None
    start = operator.end()
    if next_line := _value_on_next_line(text, start):
        start = next_line.end()
    if heredoc := _heredoc(text, start):
        end = text.find(heredoc[1], heredoc.end())
        return Span(heredoc.end(), end if end >= 0 else len(text))
    quote = None if operator["closed"] else name.quote
    if quote and re.compile(rf"{re.escape(quote)}(?:[\s,;)\]}}]|\Z)").match(text, start):
        return None  # `input("Password: ")`
    if string := values.string_at(text, start):
        return string
    if operator["gap"] or (operator["sign"][0] in _COLONS and not operator["closed"]):
        return _spaced_value(name, start, quote)
    return _tight_value(name, start)


def _spaced_value(name: Name, start: int, quote: str | None) -> Span | None:
    """A value with no quotes after `name:` or `name =`, which may have many words.

    `quote` opened a string just before the name, if one did and is still open.
    """
    text, plain_name = name.text, letters(name.word)
    indent = name.indent
    may_be_prose = name.in_prose or (plain_name in SHORT_NAMES and indent is None)
    if may_be_prose and not plain_name.endswith("authorization"):
        return None if _sentence(text, start) else Span(start, values.end_of_word(text, start))
    rest = values.past_brackets(text, start)
    if quote:  # `-H 'Authorization: ApiKey x'`
        end = text.find(quote, rest)
        return Span(start, end if end >= 0 else len(text))
    if indent is not None:
        end = values.end_of_block(text, rest, indent)
        if end == start and (word := _lone_word(text, start)):  # As a prompt and its answer are copied.
            end = word.end()
        return Span(end - len(text[start:end].lstrip()), end)
    return Span(start, values.end_of_phrase(text, rest))


def _tight_value(name: Name, start: int) -> Span:
    """A value with no quotes after `name=` or `"name":`, which is one word unless it fills a line or a string."""
    text = name.text
    rest = values.past_brackets(text, start)
    # `PASSWORD=x psql` is a command, and `db.password=two words` a line of a config file.
    is_config = not name.word.isupper() and name.indent is not None and ("." in name.word or "\n" in text)
    if is_config:
        return Span(start, values.end_of_phrase(text, rest))
    if name.quote and (option := name.after(rf"(?:-e |--env[ =]|Environment=|set |\n *- )({_Q})")):
        end = text.find(option[1], rest)
        return Span(start, end if end >= 0 else len(text))
    return Span(start, values.end_of_word(text, rest))


def _in_an_element(name: Name) -> Span | None:
    """`<name>x</name>` and `<entry key="name">x</entry>`."""
    labelled = name.after(rf"<([\w:]+) (?:[^<>]* )?(?:name|key)={_Q}")
    tag = (labelled or name.after(r"<(?:\w+:)?")) and name.before(rf"{_Q}?(?: [^<>]{{0,200}})?(?<!/)>")
    if not tag or "value=" in tag[0]:
        return None
    text, start = name.text, tag.end()
    if (end := text.find(f"{labelled[1] if labelled else name.word}>", start, start + _LONGEST_ELEMENT)) >= 0:
        return Span(start, max(text.rfind("</", start, end), start))
    # With no closing tag it is a placeholder, as in `login <password>`, or else a long key that was cut.
    return Span(start, len(text)) if _long_key(text, start) else None


def _in_a_pair(name: Name) -> Span | None:
    """`{"name": "NAME", "value": x}` in either order, and the same in YAML, XML, HCL and options."""
    label = name.after(rf"(?i:name|key|variable|id|type){_Q}?(?: ?[:=>] ?| )\s*{_Q}?/?(?:[\w-]+/)*")
    if not label:
        return None
    text = name.text
    if element := name.before(r"</\w{1,20}>\s{0,80}<(value|string)>"):
        end = text.find(f"</{element[1]}>", element.end())
        return Span(element.end(), end if end >= 0 else len(text))
    if option := name.before(rf"{_Q}?{_SPACE}(?:--[\w-]{{1,40}} \w{{1,40}}{_SPACE})?--(?:value|secret-string)[ =]"):
        return values.string_at(text, option.end()) or Span(option.end(), values.end_of_word(text, option.end()))
    later = _entry_or_edge.search(text, name.end, name.end + _SAME_OBJECT)
    if later and later["entry"]:
        return _assigned(Name(text, *later.span("entry")))
    earlier = list(_entry_or_edge.finditer(text, max(label.start() - _SAME_OBJECT, 0), label.start()))
    if earlier and earlier[-1]["entry"]:
        return _assigned(Name(text, *earlier[-1].span("entry")))
    return None


_entry_or_edge = re.compile(rf"(?P<entry>(?i:value|default|content))(?={_Q}? {{0,40}}[:=])|[}}<>]|\n *- ")
"""A pair's second entry, or the end of the object in which to look for it."""


def _among_several(name: Name) -> Span | None:
    """`user, name = "me", "x"` and `INSERT INTO users (user, name) VALUES ('me', 'x')`. All the values are masked."""
    text = name.text
    targets = name.before(r"((?:, [\w.]{1,64}){0,8}) = ")
    others = targets and name.after(r"(?:\A|\n)[ \t]*((?:[\w.]+, )*)")
    if targets and others and (targets[1] or others[1]):
        return Span(targets.end(), values.end_of_line(text, values.past_brackets(text, targets.end())))
    columns = name.before(rf"{_Q}?(?:,[\w\s,\"`]{{1,400}})?\)\s{{0,80}}(?i:values)\s{{0,80}}(?=\()")
    if not columns:
        return None
    end = values.past_brackets(text, columns.end())
    while row := _next_row(text, end):
        end = values.past_brackets(text, row.end())
    return Span(columns.end(), end)


def _under_a_heading(name: Name) -> Span | None:
    """The section `[name]` of a TOML or INI file, and the row `| name | x |` of a table."""
    text = name.text
    if (heading := name.before(r"\]\r?\n")) and name.after(r"(?:\A|\n)\["):
        end = text.find("\n[", heading.end() - 1)
        return Span(heading.end(), max(end, heading.end()) if end >= 0 else len(text))
    row = name.before(r" {0,80}\| {0,80}([^|\n]{0,400}?) {0,80}\|\r?(?:\n(?!\| ?:?-)|\Z)")
    return Span(*row.span(1)) if row and name.after(r"(?:\A|\n)\| *") else None


def _as_an_argument(name: Name) -> Span | None:
    """`setName("x")`, `setenv("NAME", "x")`, `["--name", "x"]` and `"name" to "x"`."""
    gap = name.before(rf"\(\s{{0,80}}(?={QUOTE})|{_Q} to ")
    if not gap and (name.word.startswith("-") or name.after(rf"[(\[{{]\s*{_Q}#?")):
        gap = name.before(rf"{_Q},\s{{0,80}}")
    return values.string_at(name.text, gap.end()) if gap else None


def _after_a_lookup(name: Name) -> Span | None:
    """`env.NAME || "x"`, `get("NAME", default="x")`, and `field("name").fill("x")`."""
    fallback = r" (?:\|\||\?[?:]|or|by lazy \{|\{) |, (?:\w{1,20}=\w{1,20}, ){0,4}default ?= ?"
    typed = r"\.(?:fill|type|send_keys|sendKeys|unwrap_or|orElse)\("
    gap = name.before(rf"{_Q}?[)\]]?(?:{fallback}|{typed})(?={QUOTE})")
    is_a_choice = gap and gap[0].endswith(" or ") and ")" not in gap[0]  # `"token" or "cookie"`
    return values.string_at(name.text, gap.end()) if gap and not is_a_choice else None


def _after_a_space(name: Name) -> Span | None:
    """`--name x`, `ENV NAME x`, `#define NAME "x"`, `config set name x`, and `the name is x9y8z7w6`."""
    gap = name.before(rf"{_SPACE}(?:is:? |provided: )?(?=\S)(?!--)")
    if not gap:
        return None
    text, start = name.text, gap.end()
    is_option = name.word.startswith("-") and not name.word.startswith("--no-")
    is_set = is_option or (not name.in_prose and name.after(r"\b(?:ENV|define|setenv|setx|set(?: -\w+)?|login \S+)\s+"))
    is_a_word = letters(name.word) in SHORT_NAMES or name.in_prose
    if string := values.string_at(text, start):
        return string if is_set or not is_a_word else None
    is_whole_line = not is_a_word and name.indent is not None and re.compile(r"\S{1,200}\r?\n").match(text, start)
    if is_set or is_whole_line or _looks_secret(text, start):
        return Span(start, values.end_of_word(text, values.past_brackets(text, start)))
    return None


_WAYS: tuple[Callable[[Name], Span | None], ...] = (
    _among_several,
    _assigned,
    _in_an_element,
    _in_a_pair,
    _under_a_heading,
    _as_an_argument,
    _after_a_lookup,
    _after_a_space,
)
