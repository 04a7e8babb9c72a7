"""The SQL inspector: what each statement does, in the policy's dialect."""

from collections.abc import Mapping
from typing import Any

from sqlglot.dialects.dialect import Dialects

from callgate.inspectors.facts import InspectError, Statement
from callgate.inspectors.sql.parser import Parser, parser_for
from callgate.inspectors.sql.statements import describe
from callgate.inspectors.values import strings
from callgate.model import did_you_mean

_MAX_LENGTH = 100_000
_DIALECTS = sorted(dialect.value for dialect in Dialects if dialect.value)
_OTHER_NAMES = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "sqlserver": "tsql", "sqlite3": "sqlite"}


def check(vars: Mapping[str, Any]) -> None:
    """Raises `InspectError` unless `sql_dialect` names a dialect."""
    _parser(vars)


def read(value: object, vars: Mapping[str, Any]) -> list[Statement]:
    """The facts about each statement in a text, or a list of them. Raises `InspectError` if one cannot be read."""
    parser = _parser(vars)
    texts = strings(value, "SQL", max_length=_MAX_LENGTH, max_total=_MAX_LENGTH)
    texts = [text.removeprefix("\ufeff") for text in texts]
    return [describe(tokens, text, parser) for text in texts for tokens in parser.statements(text)]


def _parser(vars: Mapping[str, Any]) -> Parser:
    given = vars.get("sql_dialect")
    if not given or not isinstance(given, str):
        raise InspectError(
            "`sql_dialect` is not set, and dialects differ on what is a string or a comment. "
            "Add `vars: {sql_dialect: postgres}`, or mysql, sqlite, duckdb, bigquery, snowflake, tsql."
        )
    if (dialect := _OTHER_NAMES.get(given.lower(), given.lower())) not in _DIALECTS:
        raise InspectError(f"`sql_dialect`: there is no dialect `{given}`.{did_you_mean(dialect, _DIALECTS)}")
    return parser_for(dialect)
