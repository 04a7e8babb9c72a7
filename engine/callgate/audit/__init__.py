"""Deciding stored transcripts, for `callgate audit`: which calls would have been refused, and which of those ran."""

from callgate.audit.file_audit import Settings
from callgate.audit.findings import Finding, Tally
from callgate.audit.workers import audit_files

__all__ = ["Finding", "Settings", "Tally", "audit_files"]
