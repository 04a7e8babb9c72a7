"""The facts about one SQL statement."""

from itertools import pairwise

from sqlglot import exp
from sqlglot.tokenizer_core import Token

from callgate.inspectors.facts import InspectError, Kind, Statement
from callgate.inspectors.sql.parser import Parser

_VERBS: dict[Kind, str] = {
    "select": "SELECT WITH VALUES TABLE FROM PIVOT UNPIVOT SUMMARIZE (",
    "show": "SHOW DESCRIBE DESC PRAGMA",
    "explain": "EXPLAIN",
    "insert": "INSERT REPLACE UPSERT",
    "update": "UPDATE",
    "delete": "DELETE",
    "merge": "MERGE",
    "create": "CREATE",
    "alter": "ALTER RENAME COMMENT",
    "drop": "DROP",
    "truncate": "TRUNCATE",
    "grant": "GRANT REVOKE DENY",
    "transaction": "BEGIN START COMMIT END ROLLBACK ABORT SAVEPOINT RELEASE",
    "other": "ANALYZE ATTACH BACKUP CACHE CALL CHECKPOINT CLOSE CLUSTER COPY DBCC DEALLOCATE DECLARE DETACH DISCARD DO "
    "EXEC EXECUTE EXPORT FETCH FLUSH GET HANDLER IMPORT INSTALL KILL LISTEN LOAD LOCK NOTIFY OPTIMIZE PREPARE PURGE "
    "PUT REASSIGN REFRESH REINDEX REMOVE REPAIR RESET RESTORE SET SHUTDOWN SYSTEM UNDROP UNLOAD UNLOCK USE VACUUM",
}
_KINDS = {verb: kind for kind, verbs in _VERBS.items() for verb in verbs.split()}
_CHANGES: dict[str, Kind] = {"insert": "insert", "update": "update", "delete": "delete", "merge": "merge"}
_READS = (exp.Query, exp.Values, exp.Describe, exp.Show, exp.Summarize, exp.Pivot, exp.Table)
_EFFECTS = (exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Command, exp.Set, exp.Into, exp.Lock, exp.NextValueFor)
_LOCKING_HINTS = {"UPDLOCK", "XLOCK", "TABLOCK", "TABLOCKX", "HOLDLOCK"}
_UNPARSED_EFFECTS = {("INTO", "OUTFILE"), ("INTO", "DUMPFILE"), ("LOCK", "IN")}
_ANY_TABLE = "*"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LATER_VERBS = _words(
    "ALTER BACKUP BEGIN CALL CHECKPOINT COMMIT COPY CREATE DBCC DECLARE DELETE DENY DROP EXEC EXECUTE GO GRANT INSERT "
    "KILL MERGE RECONFIGURE RESTORE REVERT REVOKE ROLLBACK SET SETUSER SHUTDOWN TRUNCATE UPDATE USE WAITFOR"
)
# These take a table's name. The rest only report when they are given no value.
_LOOKUP_PRAGMAS = _words(
    "TABLE_INFO TABLE_XINFO TABLE_LIST INDEX_LIST INDEX_INFO INDEX_XINFO FOREIGN_KEY_LIST FOREIGN_KEY_CHECK "
    "INTEGRITY_CHECK QUICK_CHECK STORAGE_INFO SHOW"
)
_REPORTING_PRAGMAS = _LOOKUP_PRAGMAS | _words(
    "DATABASE_LIST DATABASE_SIZE COLLATION_LIST FUNCTION_LIST COMPILE_OPTIONS PAGE_COUNT PAGE_SIZE FREELIST_COUNT "
    "ENCODING FOREIGN_KEYS JOURNAL_MODE SCHEMA_VERSION USER_VERSION SHOW_TABLES SHOW_TABLES_EXPANDED VERSION"
)
_EXPLAIN_OPTIONS = _words(
    "ANALYZE ANALYSE VERBOSE QUERY PLAN FOR EXTENDED FORMATTED PARTITIONS COST FORMAT = JSON TREE TRADITIONAL "
    "USING TEXT TABULAR AST SYNTAX PIPELINE ESTIMATE"
)


def describe(tokens: list[Token], text: str, parser: Parser) -> Statement:
    """The facts about the statement that has these tokens of the text."""
    # As written, so that a quoted name is never taken for a keyword.
    words = [text[token.start : token.end + 1].upper() for token in tokens]
    kind = _KINDS.get(words[0].partition(" ")[0])
    if kind is None:
        raise InspectError(f"line {tokens[0].line} starts with no SQL statement that is known")
    if _hides_statement(words, parser.name):
        return _unparsed("other")
    if kind == "explain":
        return _explained(tokens, words, text, parser)
    if kind == "transaction":
        return Statement(kind, False, [], [], has_where=False)
    if words[0] == "PRAGMA" and not _only_reports(words[1:]):
        return _unparsed("other")
    if words[0] == "PRAGMA" or (words[0] == "SHOW" and {"(", ":="}.isdisjoint(words)):
        statement = _unparsed("show", read_only=True)
        if parser.name == "duckdb":
            # It takes a file wherever it takes a table.
            statement.tables += [token.text.lower() for token in tokens if "." in token.text and token.text != "."]
            statement.tables += ["".join(words[1:]).lower()] if "." in words else []
        return statement
    if kind == "other" or not _UNPARSED_EFFECTS.isdisjoint(pairwise(words)):
        return _unparsed(kind)
    try:
        statement = _from_tree(kind, parser.parse(tokens, text), text)
    except InspectError:
        if kind in ("select", "show"):
            raise
        return _unparsed(kind)
    if ("@" in words and ":=" in words) or not _LOCKING_HINTS.isdisjoint(words):
        statement.read_only = False
    return statement


def _unparsed(kind: Kind, *, read_only: bool = False) -> Statement:
    """A statement that is known by its first words alone."""
    return Statement(kind, read_only, [_ANY_TABLE], [], has_where=False)


def _hides_statement(words: list[str], dialect: str) -> bool:
    """T-SQL needs no semicolon, and Snowflake chains with `->>`. sqlglot takes the second verb for a name."""
    if dialect == "snowflake":
        return any(word == "->>" and verb not in ("SELECT", "WITH", "SHOW") for word, verb in pairwise(words))
    return dialect in ("tsql", "fabric") and words[0] not in _LATER_VERBS and not _LATER_VERBS.isdisjoint(words)


def _explained(tokens: list[Token], words: list[str], text: str, parser: Parser) -> Statement:
    """`EXPLAIN ANALYZE` runs its statement, so that statement's facts stand for the whole."""
    start = 1
    if words[1:2] == ["("] and words[2:3] != ["("] and ")" in words and words[2] not in ("SELECT", "WITH"):
        start = words.index(")") + 1
    while start < len(words) and words[start] in _EXPLAIN_OPTIONS:
        start += 1
    if start == len(words) or words[start] == "EXPLAIN":
        raise InspectError("EXPLAIN is not followed by a statement")
    if parser.name == "mysql" and words[start] not in _KINDS and words[start + 1 :: 2] in ([], ["."]):
        return Statement("show", True, [".".join(token.text.lower() for token in tokens[start::2])], [], False)
    statement = describe(tokens[start:], text, parser)
    if statement.read_only:
        statement.kind = "explain"
    return statement


def _only_reports(words: list[str]) -> bool:
    match words[2:] if words[1:2] == ["."] else words:
        case [name]:
            return name in _REPORTING_PRAGMAS
        case [name, "(", _, ")"] | [name, "=", _]:
            return name in _LOOKUP_PRAGMAS
    return False


def _from_tree(kind: Kind, tree: exp.Expr, text: str) -> Statement:
    if isinstance(tree, exp.Command):
        return _unparsed(kind)
    read_only = kind in ("select", "show") and isinstance(tree, _READS)
    tables: dict[str, None] = {}
    functions: dict[str, None] = {}
    changes: list[exp.Expr] = []
    for node in tree.walk():
        if isinstance(node, _EFFECTS):
            read_only = False
            changes += [node] if node.key in _CHANGES else []
        elif isinstance(node, exp.Table) and node.name:
            tables[".".join(part.name.lower() for part in node.parts)] = None
        elif isinstance(node, exp.Summarize) and isinstance(node.this, exp.Literal):
            tables[node.this.name.lower()] = None
        elif name := _function(node, text):
            functions[name.lower()] = None
    if kind == "select" and changes:
        kind = _CHANGES[changes[0].key]
    filtered = [node for node in changes if node.key in ("update", "delete")] or [tree]
    return Statement(kind, read_only, [*tables], [*functions], all(node.args.get("where") for node in filtered))


def _function(node: exp.Expr, text: str) -> str:
    """The name of the function that this node calls, if it calls one."""
    if isinstance(node, exp.Anonymous):
        return node.name
    if isinstance(node, exp.Func) and "start" in node.meta:
        return text[node.meta["start"] : node.meta["end"] + 1].strip('"`[]')
    # Postgres calls `f(x)` for `(x).f`, and Oracle and Snowflake advance a sequence for `s.nextval`.
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        return node.name
    return node.name if isinstance(node, exp.Column) and node.table and node.name.lower() == "nextval" else ""
