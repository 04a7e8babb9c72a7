"""Mistral's own vocabulary and parser, from `mistral-common`."""

import json
import re
from pathlib import Path

import mistral_common
from mistral_common.experimental.tools import _decode_tool_calls, _split_content_and_tool_calls
from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy, TokenizerVersion
from mistral_common.tokens.tokenizers.tekken import Tekkenizer

MARKERS = ["<unk>", "<s>", "</s>", "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]"]
SIZE = 8192
"""The most common tokens are enough, and quick to load."""


class Mistral:
    """Up to `v7` the calls are one JSON list. Later versions write each as a name and `[ARGS]`."""

    def __init__(self, version):
        shipped = json.loads((Path(mistral_common.__file__).parent / "data" / "tekken_240911.json").read_bytes())
        self.tokenizer = Tekkenizer(
            vocab=shipped["vocab"][:SIZE],
            special_tokens=[{"rank": rank, "token_str": one, "is_control": True} for rank, one in enumerate(MARKERS)],
            pattern=shipped["config"]["pattern"],
            vocab_size=SIZE + len(MARKERS),
            num_special_tokens=len(MARKERS),
            version=TokenizerVersion(version),
        )

    def encode(self, text):
        ids = []
        for part in re.split(r"(\[TOOL_CALLS\]|\[ARGS\])", text):
            ids += [MARKERS.index(part)] if part in MARKERS else self.tokenizer.encode(part, bos=False, eos=False)
        return ids

    def decode(self, ids):
        return self.tokenizer.decode(ids, SpecialTokenPolicy.KEEP)

    def parse(self, ids):
        _, calls = _split_content_and_tool_calls(ids, MARKERS.index("[TOOL_CALLS]"))
        try:
            return _decode_tool_calls(calls, self.tokenizer)
        except ValueError:
            return []
