"""What all formats share while a response is read: its calls so far, its stop words, and the facts that follow."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec

from callgate.formats import syntax
from callgate.formats.envelope import Document
from callgate.formats.lost import could_be, meant_as_calls, run_from_text, undelivered
from callgate.formats.markup import find_attempts
from callgate.formats.objects import attribute
from callgate.formats.plain import encodable, joined, json_text, text_of
from callgate.formats.request import Request
from callgate.formats.results import Result
from callgate.formats.stops import FAILED_CALL_WORDS, GRAVITY, TOOL_USE_WORDS, as_count, as_limit, capped, meaning_of
from callgate.ids import canonical_json, new_call_id
from callgate.model import Call, Response, ResponseError, Stop

MAX_CALLS = 1024
TOO_MANY_CALLS = "The response has more calls than the limit of 1,024."
WRONG_SHAPE = (AttributeError, LookupError, TypeError, RecursionError)
"""What a reader raises for a document of the wrong shape."""


class Draft(msgspec.Struct, eq=False):
    """A call while it arrives."""

    id: str
    name: str
    source: Document
    """The provider's own record of the call. The reply keeps its other fields."""
    value: object = None
    """Arguments that came parsed. Text goes before them."""
    contents_before: int = 0
    """`Reader.contents` when the call last went on."""
    pieces: list[str] = []
    is_free_text: bool = False
    fault: syntax.Parsed | None = None
    """Set when the stream itself shows that the arguments are cut or contradictory."""
    namespace: str | None = None
    is_replaced: bool = False

    def read(self) -> tuple[str | None, syntax.Parsed]:
        """The arguments' text, if they came as text, and what they hold."""
        raw: str | None
        if self.is_free_text and self.value is None:
            raw = joined(self.pieces)
            arguments = syntax.read_free_text(raw)
        elif len(self.pieces) == 1:
            raw = self.pieces[0]
            arguments = syntax.read_text(raw)
        elif self.pieces:
            raw, arguments = syntax.read_pieces(self.pieces)
        else:
            raw, arguments = None, syntax.read_value(self.value)
        return raw, self.fault or arguments

    def safe_args(self) -> Document:
        """The arguments for the reply, read anew since the tool may have changed `Call.args`.

        Unreadable ones go back as `{}`, because several servers refuse every later request that holds broken JSON.
        """
        _, (args, _, _) = self.read()
        return args or {}

    def is_whole_text(self) -> bool:
        """Whether the arguments came as the text of one whole JSON object."""
        _, (_, kind, _) = self.read()
        return kind == "strict"

    def safe_text(self, call: Call) -> str:
        """`safe_args` as text, which is the model's own where that was whole."""
        if call.syntax in ("strict", "text") and call.raw is not None:
            return call.raw
        return "" if self.is_free_text else json_text(self.safe_args())


class Reader(msgspec.Struct, eq=False):
    """Reads one response. Each format says how its documents are read, and how its reply is written."""

    format: ClassVar[str]
    illegal_in_name: ClassVar[re.Pattern[str]] = re.compile(r"[^a-zA-Z0-9_-]")
    longest_name: ClassVar[int] = 64
    refuses_repeated_ids: ClassVar[bool] = False
    """Whether the provider refuses a history in which two calls have one id. Such a format has `rename`."""

    choice: int = 0
    drafts: list[Draft] = []
    parts: list[Any] = []
    """The turn in order: a `Draft` for each call, and what else the format keeps for the reply."""
    by_key: dict[object, Any] = {}
    """Parts, by whatever later events know them by."""
    words: list[str] = []
    model: object = None
    tokens: object = None
    reasoning_tokens: object = None
    """How many of `tokens` were spent on reasoning."""
    echoed_limit: object = None
    """The request's token limit, if the response repeats it."""
    native_words: tuple[str, ...] = ()
    """A gateway's reports of the word that it replaced."""
    sign: Stop = "end"
    """The gravest thing seen apart from stop words, such as an error event."""
    has_choice: bool = False
    has_other_choices: bool = False
    is_open: bool = True
    """Whether a stop word is still due: none came yet, or a call went on after it."""
    has_gap: bool = False
    contents: int = 0
    """How many pieces of text or other content have come."""
    last_fed: Draft | None = None
    said: list[str] = []
    thought: list[str] = []
    has_order: bool = True
    """False if text and calls came in separate fields at once, so that nothing shows which was written last."""
    has_server_call: bool = False
    announced: tuple[Document, ...] = ()

    @staticmethod
    def recognises(document: Document) -> bool:
        """Whether this is a body or an event of the format."""
        raise NotImplementedError

    @staticmethod
    def is_whole(document: Document) -> bool:
        """Whether this is a response by itself."""
        raise NotImplementedError

    def feed(self, document: Document) -> None:
        """Read a body or an event. One that raises `WRONG_SHAPE` counts as an unreadable frame."""
        raise NotImplementedError

    def close(self) -> None:
        """Called once, after the last document."""

    def turn(self, response: Response) -> list[Document]:
        """The assistant's turn, as the provider accepts it back. `response.calls` has one call for each draft."""
        raise NotImplementedError

    @staticmethod
    def answers(turn: list[Document], calls: list[Call], results: list[Result]) -> list[Document]:
        """The messages that carry the results. There is at least one call, and each is in the turn."""
        raise NotImplementedError

    @staticmethod
    def tell(answers: list[Document], text: str) -> None:
        """Add plain text from the user's side to the answers, which may be empty."""
        answers.append({"role": "user", "content": text})

    @staticmethod
    def fit_to_model(answers: list[Document], follows_turn: bool, model: str) -> None:
        """Mend finished answers for a model that is stricter than its format."""

    @staticmethod
    def rename(turn: list[Document], new_ids: Mapping[str, str]) -> None:
        """Give calls in the turn other ids."""

    @staticmethod
    def restore(turn: list[Document]) -> None:
        """Undo what was done only to make a turn plain JSON, before it is sent."""

    @classmethod
    def legal_name(cls, name: str) -> str:
        """A name that the provider accepts back, whatever the model wrote."""
        return cls.illegal_in_name.sub("_", name[: cls.longest_name]) or "unnamed"

    def begin(self) -> None:
        """Note an event that only the start of a response has."""
        if self.words:
            raise ResponseError("The input holds more than one response. Decide each by itself.")
        if self.drafts:
            self.has_gap = True

    def start_call(self, id: object, name: object, source: Document, value: object = None) -> Draft:
        """Add a call to the turn. `value` holds its arguments if they came parsed."""
        if len(self.drafts) == MAX_CALLS:
            raise ResponseError(TOO_MANY_CALLS)
        id, name = id if isinstance(id, str) else "", name if isinstance(name, str) else ""
        draft = self.last_fed = Draft(id, name, source, value, self.contents)
        self.drafts.append(draft)
        self.parts.append(draft)
        self.is_open = True
        return draft

    def add_piece(self, draft: Draft, piece: object) -> None:
        """Take the next piece of a call's text. What is not text is taken as arguments that came parsed."""
        if isinstance(piece, str):
            if not piece:
                return
            draft.pieces.append(piece)
        elif piece is None:
            return
        elif draft.pieces or draft.value not in (None, {}, piece):
            draft.fault = syntax.CONFLICTING
        else:
            draft.value = piece
        self.touch(draft)

    def touch(self, draft: Draft) -> None:
        """Note that a call went on."""
        draft.contents_before, self.last_fed, self.is_open = self.contents, draft, True

    def saw_text(self, text: object, is_reasoning: bool = False) -> None:
        """Text after a call shows that the call was over. Blank text shows nothing."""
        if text and isinstance(text, str):
            (self.thought if is_reasoning else self.said).append(text)
            if not text.isspace():
                self.contents += 1

    def last_call(self) -> Draft | None:
        """The call at which the response ends so far, if nothing came after it."""
        return self.last_fed if self.last_fed and self.last_fed.contents_before == self.contents else None

    def saw_stop_string(self, spares_whole_text: bool) -> None:
        """A stop string that fires inside a call leaves arguments that look whole, once someone has parsed them."""
        if (draft := self.last_call()) and not (spares_whole_text and draft.is_whole_text()):
            draft.fault = syntax.AT_STOP_STRING

    def saw(self, sign: Stop) -> None:
        """Note a sign of how the response ended, other than a stop word."""
        if GRAVITY[sign] > GRAVITY[self.sign]:
            self.sign = sign

    def stop(self, word: object) -> None:
        """Take a stop word. A blank is none."""
        if not word or word == "null":
            return
        if not isinstance(word, str):
            # SGLang's own form is `{"type": "length", "length": 20}`.
            word = text_of(attribute(word, "type")) or json_text(word)
        self.words.append(word)
        self.settle()

    def settle(self) -> None:
        """Note that the response has reached an end."""
        self.is_open = False
        if self.has_gap:
            self.saw("interrupted")

    def done(self) -> None:
        """Take `[DONE]`, which only some formats count as an end."""

    def response(self, max_tokens: int | None, declared: Mapping[str, Stop] | None, request: Request) -> Response:
        """The facts, once all documents are fed. Markup is no lost call unless the request allows calls."""
        self.close()
        if not self.has_choice and (self.choice or self.has_other_choices):
            raise ResponseError(f"The response has no choice {self.choice}.")
        stop, raw_stop = self.read_stop(declared)
        tokens = self.tokens = as_count(self.tokens)
        if max_tokens is not None:
            stop = self.held_against(max_tokens, stop)
        if self.echoed_limit is not None:
            stop = self.held_against(self.echoed_limit, stop)
        model = encodable(self.model) if isinstance(self.model, str) else None
        text = encodable("".join(self.said)) if self.said else ""
        calls = self._calls()
        # After an error, markup shows only where the server broke off, which is no fault of the model's.
        reads_markup = self.contents and request.allows_calls and stop != "error"
        lost = self._lost_in_text(text, calls, request) if reads_markup else None
        if lost is None and not calls and request.allows_calls and (name := run_from_text(text, request)):
            lost = syntax.lost_call(name, "it arrived as text")
        if lost is None and (stop == "error" or not calls):
            lost = self._lost_by_word(calls)
        if lost:
            calls.append(lost)
        return Response(self.format, model, stop, raw_stop, calls, tokens, self, text, self.announced)

    def held_against(self, max_tokens: object, stop: Stop) -> Stop:
        """The stop, which is `length` if the response used up this limit."""
        limit, tokens = as_limit(max_tokens), self.tokens
        if limit is None or not isinstance(tokens, int) or tokens < limit:
            return stop
        return capped(stop, self.limited_tokens(tokens, limit), limit)

    def limited_tokens(self, tokens: int, limit: int) -> int | None:
        """How many tokens the limit applied to, given a total that reaches it. None if that cannot be told."""
        # Some servers do not hold reasoning against the limit, which only a total above it shows.
        return tokens - (as_count(self.reasoning_tokens) or 0) if tokens > limit else tokens

    def _lost_in_text(self, text: str, calls: list[Call], request: Request) -> Call | None:
        if not calls and not text.strip():
            text = encodable("".join(self.thought))
        attempts = find_attempts(text)
        if not attempts or (attempt := undelivered(meant_as_calls(attempts, request), calls)) is None:
            return None
        if not attempt.closed and not self.has_order:
            # The response ended in this attempt, so the calls that were delivered came before it.
            for call in calls:
                call.trailing = call.trailing and could_be(attempt, call)
        return syntax.lost_call(attempt.name, "it arrived as text")

    def _lost_by_word(self, calls: list[Call]) -> Call | None:
        words = [word.lower() for word in (*self.words, *self.native_words)]
        if not FAILED_CALL_WORDS.isdisjoint(words) and all(call.args is not None for call in calls):
            return syntax.lost_call("", "the provider could not read it")
        if not TOOL_USE_WORDS.isdisjoint(words) and not calls and not self.has_server_call:
            return syntax.lost_call("", "the response stopped for a call, and held none")
        return None

    def read_stop(self, declared: Mapping[str, Stop] | None) -> tuple[Stop, str | None]:
        """The gravest of all signs, and the provider's gravest word."""
        stop: Stop = "unknown"
        raw_stop = None
        for word in self.words:
            meaning = meaning_of(word, declared)
            if raw_stop is None or GRAVITY[meaning] > GRAVITY[stop]:
                stop, raw_stop = meaning, encodable(word)
        for word in self.native_words:
            meaning = meaning_of(word, declared)
            if meaning in ("length", "filtered", "error") and GRAVITY[meaning] > GRAVITY[stop]:
                stop, raw_stop = meaning, encodable(word)
        if self.is_open:
            self.saw("interrupted")
        return self.sign if GRAVITY[self.sign] > GRAVITY[stop] else stop, raw_stop

    def _calls(self) -> list[Call]:
        calls = []
        for draft in self.drafts:
            raw, (args, kind, problem) = draft.read()
            trailing = draft.contents_before == self.contents and (draft is self.last_fed or draft is self.drafts[-1])
            id, name = draft.id, draft.name
            if not (id.isascii() and name.isascii()):
                id, name = encodable(id), encodable(name)
            call = Call(id, name, args, raw, kind, trailing, False, problem, draft.namespace, draft.is_replaced)
            calls.append(call)
        if len(calls) > 1 or (calls and not calls[0].id):
            tell_apart(calls)
        return calls


def as_namespace(value: object) -> str | None:
    """A field that names a call's namespace. A blank names none."""
    return encodable(value) if value and isinstance(value, str) else None


def tell_apart(calls: list[Call]) -> None:
    """Mark the calls that were sent twice, and give each call an id of its own."""
    by_id: dict[str, list[Call]] = {}
    for call in calls:
        by_id.setdefault(call.id, []).append(call)
    for id, namesakes in by_id.items():
        if id and len(namesakes) > 1:
            seen = set()
            for call in namesakes:
                key = call.namespace, call.name, call.raw if call.args is None else canonical_json(call.args)
                call.duplicate = key in seen
                if not call.replaced:
                    seen.add(key)
        for call in namesakes[1:] if id else namesakes:
            call.id, call.shared_id = new_call_id(), id or None
