"""Deciding a response that has ended, and choosing what the agent gets for the rest of it. Both steps block.

A response whose calls all execute passes unchanged, unless an SDK would read other calls from it than the gate did.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from callgate.formats.lost import run_from_text
from callgate.formats.reader import WRONG_SHAPE
from callgate.formats.relay import Unjudgeable
from callgate.model import ResponseError
from callgate.proxy.errors import Refusal
from callgate.proxy.held import Held
from callgate.proxy.visit import Visit


def decide(visit: Visit, held: Held) -> bytes | None:
    """Decide the response, and return `rest`, or None while an ask waits. Raises as `rest` does."""
    with _refusing_what_cannot_be_read():
        held.close()
        # Agents also ask for titles and summaries. With no tools and no call, that is no turn of theirs.
        if visit.request.allows_calls or visit.request.tools or held.has_call:
            try:
                held.response = visit.decide(held.reading())
            except ResponseError:
                if not held.failure and not held.is_broken:
                    raise
    return None if visit.is_waiting else rest(visit, held)


def rest(visit: Visit, held: Held) -> bytes:
    """What the agent is still to get, once every call has its answer.

    Raises:
        Refusal: The response cannot be judged, the one call that the request forced is refused, or a stop
            would leave the agent a call in the text.
    """
    is_lost = any(decision.call.syntax == "lost" for decision in visit.decisions)
    is_cut_in_text = held.is_interrupted and not visit.decisions
    with _refusing_what_cannot_be_read():
        if not visit.stop_reason and ((held.failure and not is_lost) or is_cut_in_text):
            return held.failed()
        if visit.request.forced_tool and (visit.stop_reason or visit.refusals()):
            visit.withdraw()
            messages = [decision.message for decision in visit.refusals() if decision.message]
            raise Refusal(400, " ".join(messages) or visit.stop_line())
        if visit.stop_reason and held.response and run_from_text(held.response.text, visit.request):
            raise Refusal(400, visit.stop_line())
        ending = visit.settle(held.kept_ids(), must_rewrite=bool(visit.decisions) and not held.is_plain)
        return held.ended(ending, visit.hides_usage) if ending else held.unchanged(visit.hides_usage)


@contextmanager
def _refusing_what_cannot_be_read() -> Iterator[None]:
    try:
        yield
    except (Unjudgeable, ResponseError) as error:
        raise Refusal(502, f"The upstream's response cannot be judged. {error}") from None
    except WRONG_SHAPE:
        raise Refusal(502, "The upstream's response has a field of the wrong type.") from None
