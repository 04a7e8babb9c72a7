"""The output item that answers each kind of call in OpenAI's Responses API."""

from callgate.formats.blocks import Block
from callgate.formats.envelope import Document
from callgate.formats.plain import plain
from callgate.formats.results import Result
from callgate.formats.wire.openai_responses.items import APPROVAL, TEXT_FIELDS, call_id

_BLANK_SCREEN = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
)
_ACKNOWLEDGED = "acknowledged_safety_checks"
_SCREEN_KEYS = ("image_url", "file_id", "detail")


def answer(item: Document, result: Result) -> tuple[Document, str]:
    """The output item for a call, and what the model must be told apart because that item has no place for it."""
    kind, id, text = item["type"], call_id(item), result.text_without([])
    if kind == APPROVAL:
        output: Document = {"type": "mcp_approval_response", "approval_request_id": id, "approve": not result.is_error}
        if result.is_error:
            return output | {"reason": text}, ""
        return output, _note(item, result, text) if result.json is None or result.value else ""
    output = {"type": f"{kind}_output", "call_id": id} | ({"caller": item["caller"]} if "caller" in item else {})
    if kind in TEXT_FIELDS:
        return output | {"output": list(map(_content_part, result.blocks)) or text}, ""
    if kind == "local_shell_call":
        return output | {"id": id, "output": text}, ""
    if kind == "apply_patch_call":
        return output | {"status": "failed" if result.is_error else "completed", "output": text}, ""
    if kind == "shell_call":
        return output | _shell_fields(item, result, text), ""
    if kind == "computer_call":
        fields, said = _computer_fields(result)
        return output | fields, _note(item, result, said)
    value = result.value
    if kind == "tool_search_call":
        output |= {"type": "tool_search_output", "execution": "client"}
        if isinstance(value, list):
            return output | {"tools": value}, ""
        return output | {"tools": []}, _note(item, result, text)
    output |= {"execution": "client", "output": value if isinstance(value, dict) else text}
    return output | {"status": "completed"} if "status" in item else output, ""


def _note(item: Document, result: Result, text: str) -> str:
    return text and f"The {'error' if result.is_error else 'result'} of {item['type']} {call_id(item)}: {text}"


def _content_part(block: Block) -> Document:
    if "openai-responses" in block.formats:
        return dict(plain(block.source))
    if not block.address or (block.media_type.startswith(("audio/", "video/", "image/")) and not block.is_image):
        return {"type": "input_text", "text": block.stand_in()}
    if block.is_image:
        return {"type": "input_image", "image_url": block.address, "detail": "auto"}
    if block.data:
        return {"type": "input_file", "filename": block.file_name, "file_data": block.address}
    return {"type": "input_file", "file_url": block.url}


def _computer_fields(result: Result) -> tuple[Document, str]:
    """The screenshot and the acknowledged checks, and whatever else the result says.

    The API wants a screenshot and has no form for an error, so a refusal is a blank image and a note.
    """
    value = result.value
    images = [block for block in result.blocks if block.is_image]
    given: Document = (images[-1].source or {}) if images else {}
    said = result.text_without(images[-1:])
    if isinstance(value, dict):
        given = given | value
        said = said if value.keys() - {"type", _ACKNOWLEDGED, *_SCREEN_KEYS} else ""

    screen = {key: plain(given[key]) for key in _SCREEN_KEYS if isinstance(given.get(key), str)}
    if images and images[-1].address:
        screen["image_url"] = images[-1].address
    elif not result.is_error and result.text.startswith(("https://", "data:image/")):
        screen["image_url"], said = result.text, ""
    elif not screen.keys() & {"image_url", "file_id"}:
        screen["image_url"] = _BLANK_SCREEN
    fields: Document = {"output": {"type": "computer_screenshot", **screen}}
    return fields | {_ACKNOWLEDGED: plain(given[_ACKNOWLEDGED])} if given.get(_ACKNOWLEDGED) else fields, said


def _shell_fields(item: Document, result: Result, text: str) -> Document:
    runs = result.value
    if not (isinstance(runs, list) and runs and all(isinstance(run, dict) and "outcome" in run for run in runs)):
        stdout, stderr = ("", text) if result.is_error else (text, "")
        runs = [{"stdout": stdout, "stderr": stderr, "outcome": {"type": "exit", "exit_code": int(result.is_error)}}]
    action = item.get("action")
    limit = action.get("max_output_length") if isinstance(action, dict) else None
    return {"output": runs} | ({"max_output_length": limit} if limit else {})
