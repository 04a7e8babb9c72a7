"""What a tool gave, whatever its shape: text, a value, an exception, an image, content blocks or an MCP result."""

from collections.abc import Mapping
from typing import Any

import msgspec

from callgate.formats.blocks import Block, read_block, read_file
from callgate.formats.objects import MAPPINGS, attribute, is_model
from callgate.formats.plain import encodable, json_text, plain

_MCP_VALUE_KEYS = ("structuredContent", "structured_content")
_MCP_OWN_KEYS = frozenset({"isError", "is_error", *_MCP_VALUE_KEYS})
_MCP_KEYS = _MCP_OWN_KEYS | {"content", "_meta", "meta", "resultType", "result_type"}


class Result(msgspec.Struct):
    """A result as the formats write it. A plain one has no blocks."""

    text: str
    """All of it as text, with a mark for each file."""
    is_error: bool = False
    blocks: list[Block] = []
    json: str | None = None
    """The JSON of a result that is a value, less the files that were taken out of it."""

    @property
    def value(self) -> Any:
        """The value that `json` holds, as a new copy."""
        return None if self.json is None else plain(msgspec.json.decode(self.json))

    def text_without(self, shown: list[Block]) -> str:
        """The text that goes with the blocks that a format sends in another way."""
        left_out = set(map(id, shown))
        texts = [block.stand_in() for block in self.blocks if id(block) not in left_out]
        return "\n".join(texts) if self.blocks else self.text


def read_result(result: object, is_error: bool = False) -> Result:
    """Tell content blocks and files from ordinary data, which is sent as JSON."""
    if isinstance(result, (str, bytes)):
        if file := read_file(result):
            return _of_blocks([file], is_error)
        return Result(encodable(result) if isinstance(result, str) else result.decode(errors="replace"), is_error)
    if isinstance(result, BaseException):
        return Result(encodable(f"{type(result).__name__}: {result}".removesuffix(": ")), True)
    if _is_mcp_result(result):
        return _of_mcp(result, is_error or _is_marked_failed(result))
    if isinstance(result, (list, tuple)):
        found = _of_list(result, is_error)
    elif (block := read_block(result)) and (block.media_type or (is_model(result) and hasattr(result, "type"))):
        found = _of_blocks([block], is_error)
    else:
        found = _of_mapping(result, is_error) if isinstance(result, MAPPINGS) else None
    return found or Result(text := json_text(result), is_error, json=text)


def result_text(result: object) -> str:
    """A result as text, which is the same whether it came as a string, a value, content blocks or an MCP result.

    An exception gives its name and message, and a value its JSON. Blocks give their texts, one to a line. A file
    gives a short mark with its type and checksum, so that two screenshots differ.
    """
    return read_result(result).text


def result_failed(result: object) -> bool:
    """Whether a result is an exception, or an MCP result with `isError`."""
    if isinstance(result, BaseException):
        return True
    return not isinstance(result, str) and _is_mcp_result(result) and _is_marked_failed(result)


def _is_marked_failed(result: object) -> bool:
    return bool(attribute(result, "isError") or attribute(result, "is_error"))


def _is_mcp_result(result: object) -> bool:
    if not isinstance(content := attribute(result, "content"), list):
        return False
    if not isinstance(result, MAPPINGS):
        return any(hasattr(result, key) for key in _MCP_OWN_KEYS)
    if not _MCP_KEYS.issuperset(result):
        return False
    return not _MCP_OWN_KEYS.isdisjoint(result) or (bool(content) and all(map(read_block, content)))


def _of_blocks(blocks: list[Block], is_error: bool, json: str | None = None) -> Result:
    return Result("\n".join(map(Block.as_text, blocks)), is_error, blocks, json)


def _of_mcp(result: object, is_error: bool) -> Result:
    blocks = [read_block(item) or Block(json_text(item)) for item in attribute(result, "content")]
    values = [value for key in _MCP_VALUE_KEYS if (value := attribute(result, key)) is not None]
    # A server should repeat its structured content as text, but not every one does.
    json = json_text(values[0]) if values and not any(block.text for block in blocks) else None
    if json:
        blocks.insert(0, Block(json))
    if any(block.media_type for block in blocks):
        return _of_blocks(blocks, is_error, json)
    return Result("\n".join(block.text for block in blocks), is_error, json=json)


def _of_list(items: list[Any] | tuple[Any, ...], is_error: bool) -> Result | None:
    """A list of nothing but blocks, or one that holds a file among texts and values."""
    blocks = list(map(read_block, items))
    found = list(filter(None, blocks))
    if found and len(found) == len(items):
        return _of_blocks(found, is_error)
    if not any(block.media_type for block in found):
        return None
    values = [item for item, block in zip(items, blocks, strict=True) if block is None and isinstance(item, Mapping)]
    has_one_value = len(values) == 1 and sum(not (block and block.media_type) for block in blocks) == 1
    every = [block or Block(result_text(item)) for item, block in zip(items, blocks, strict=True)]
    return _of_blocks(every, is_error, json_text(values[0]) if has_one_value else None)


def _of_mapping(fields: Mapping[Any, Any], is_error: bool) -> Result | None:
    """A mapping with files among its values, such as `{"url": ..., "screenshot": png}`."""
    files = {key: file for key, value in fields.items() if (file := read_file(value))}
    if not files:
        return None
    rest = {key: value for key, value in fields.items() if key not in files}
    json = json_text(rest) if rest else None
    marked = {**fields, **{key: file.as_text() for key, file in files.items()}}
    return Result(json_text(marked), is_error, [Block(json), *files.values()] if json else list(files.values()), json)
