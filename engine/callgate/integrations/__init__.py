"""Adapters for agent frameworks, one each. Only that adapter imports its framework. What they share is in `host`."""

from callgate.host.evidence import BlindWarning
from callgate.host.keeper import Options

__all__ = ["BlindWarning", "Options"]
