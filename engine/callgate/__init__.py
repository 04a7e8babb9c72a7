"""A policy engine for LLM tool calls: execute, reject or stop, with every decision traced."""

TYPE_CHECKING = False  # Importing `typing` would take a tenth of a hook's time.

__version__ = "0.2.0"

__all__ = [
    "Action",
    "Ask",
    "Call",
    "Decision",
    "Format",
    "Gate",
    "PolicyError",
    "PolicySource",
    "RequestSource",
    "Response",
    "ResponseError",
    "Risk",
    "Rollout",
    "Sink",
    "Source",
    "Stop",
    "StoreError",
    "Stream",
    "Summary",
    "Syntax",
    "Tools",
    "Verdict",
    "normalize",
    "whole_calls",
]

if TYPE_CHECKING:
    from callgate.formats import Format, RequestSource, Source, Stream, normalize
    from callgate.formats.markup import whole_calls
    from callgate.gate import Gate
    from callgate.model import (
        Action,
        Call,
        Decision,
        PolicyError,
        Response,
        ResponseError,
        Risk,
        Stop,
        StoreError,
        Syntax,
    )
    from callgate.policy import PolicySource
    from callgate.rollout import Ask, Rollout, Summary, Verdict
    from callgate.tools import Tools
    from callgate.trace.sinks import Sink
else:
    # On first use, so that `callgate hook` starts quickly, and can block the call when a dependency fails to import.
    _HOMES = {
        **dict.fromkeys(__all__, "model"),
        **dict.fromkeys(("Ask", "Rollout", "Summary", "Verdict"), "rollout"),
        **dict.fromkeys(("Format", "RequestSource", "Source", "Stream", "normalize"), "formats"),
        "Gate": "gate",
        "PolicySource": "policy",
        "Sink": "trace.sinks",
        "Tools": "tools",
        "whole_calls": "formats.markup",
    }

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'callgate' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"callgate.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
