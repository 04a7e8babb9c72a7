"""Folding a run of Anthropic's argument frames into one frame, before any is parsed.

Anthropic wraps every few bytes of a call in 140 bytes that never change. The folded frame is read like any other.
"""

import re

_HEAD = (
    rb'\n\nevent: content_block_delta\ndata: \{"type": ?"content_block_delta", ?"index": ?\d+, ?'
    rb'"delta": ?\{"type": ?"input_json_delta", ?"partial_json": ?"'
)
_PIECE = rb'[^"\\\x00-\x1f]*+(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\x00-\x1f]*+)*+'
_TAIL = rb'"\} *+\} *+(?=\n\n)'
# A piece that opens with a brace or a blank may be a placeholder or a resend, where its bounds matter.
_RUN = re.compile(rb'(%b)(?![\s{"\\])%b%b(?:\1%b%b)++' % (_HEAD, _PIECE, _TAIL, _PIECE, _TAIL))


def folded(events: bytes) -> bytes:
    """The same server-sent events, with each run of argument frames as one."""
    return _RUN.sub(_fold, events)


def _fold(run: re.Match[bytes]) -> bytes:
    pieces = [frame.rpartition(b'"')[0] for frame in run[0].split(run[1])]
    return b"".join([run[1], *pieces, b'"}}'])
