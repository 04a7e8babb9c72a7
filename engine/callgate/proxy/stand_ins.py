"""The calls that an agent gets in place of refused ones, and putting the model's own back into a history.

A stand-in's token is both its name and its id, since some agents rename an unknown call and some make up its id.
"""

import re
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from itertools import filterfalse
from secrets import token_hex

import msgspec

from callgate.formats.envelope import Document
from callgate.formats.plain import json_text
from callgate.formats.relay import Relay, Swap, Use, is_the_models
from callgate.store import Store

PREFIX = "callgate_refused_"
# 39 characters, since OpenAI allows an id 40.
_TOKEN = re.compile(PREFIX + "[0-9a-f]{22}")
_SHARED = len(PREFIX) + 8
_decode = msgspec.json.Decoder(Swap).decode


def new_token(rollout_id: str) -> str:
    """The tokens of one rollout begin alike, so that one read finds the swaps of a whole history."""
    return PREFIX + blake2b(rollout_id.encode(errors="surrogatepass"), digest_size=4).hexdigest() + token_hex(7)


def save(store: Store, swaps: Mapping[str, Swap]) -> None:
    """Keep what each token stands for."""
    for token, swap in swaps.items():
        with store.transaction(_space(token)) as rows:
            rows.put(token, json_text(swap).encode())


def find(uses: list[Use], offered: Mapping[str, object]) -> dict[Use, str]:
    """The token of each stand-in in a history. `offered` holds the agent's tools by name."""
    tokens = {}
    for use in uses:
        text = f"{use.call.name} {use.call.id}" if use.call else use.result.id if use.result else ""
        if use.call and PREFIX not in text and use.call.name not in offered:
            # A real call may quote a token, as in a search of the agent's own log. So only a renamed one is searched.
            text = json_text(use.call.arguments)
        if PREFIX in text and (token := _TOKEN.search(text)):
            tokens[use] = token[0]
    return tokens


def put_back(store: Store, relay: Relay, messages: list[Document], tokens: Mapping[Use, str]) -> None:
    """Change a history to what the model did and must be told. A stand-in whose swap has expired stays as it is."""
    by_space: dict[str, list[Use]] = {}
    for use, token in tokens.items():
        by_space.setdefault(_space(token), []).append(use)
    for space, uses in by_space.items():
        with store.transaction(space) as rows:
            stored = {use: rows.get(tokens[use]) for use in uses}
            if any(stored.values()):
                # Only a write keeps a space from expiring.
                rows.put("in use", b"")
        for use, data in stored.items():
            if data is None:
                continue
            swap = _decode(data)
            if swap.call is None:
                relay.tell(messages, use, swap.message)
            else:
                relay.put_back(messages, use, swap)


def explain(store: Store, messages: list[Document]) -> bool:
    """Add the rule's message to each text that names a stand-in, and say whether there was one.

    This is for an agent that sends its history as plain text, as smolagents does, so that no call can be put back.
    """
    is_changed = False
    for holder, key in _texts(messages):
        for token in dict.fromkeys(_TOKEN.findall(holder[key])):
            if data := store.get(_space(token), token):
                holder[key] += f"\n\n{token} stands for a call of yours that was refused. {_decode(data).message}"
                is_changed = True
    return is_changed


def _texts(messages: list[Document]) -> Iterator[tuple[Document, str]]:
    """Where each text is that the model did not write."""
    for message in filterfalse(is_the_models, messages):
        content = message.get("content", message.get("parts"))
        places = [(block, "text") for block in content] if isinstance(content, list) else [(message, "content")]
        yield from ((holder, key) for holder, key in places if isinstance(holder.get(key), str))


def _space(token: str) -> str:
    return f"proxy/swaps/{token[:_SHARED]}"
