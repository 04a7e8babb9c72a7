"""What expressions mean, above all where Python would answer otherwise."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from callgate import cel

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "source",
    [
        "true != 1 && false != 0 && [true] != [1] && {'a': true} != {'a': 1} && 1 != null",
        "!(1 in [true]) && !(true in [1]) && !(true in {1: 0}) && !(0 in {false: 0}) && {1: 0} != {true: 0}",
        "1 == 1.0 && 11 > 10.5 && 2.0 in [2] && {1: 'a'}[1.0] == 'a' && [7][0.0] == 7",
        "1 + 0.5 == 1.5 && 3 / 2.0 == 1.5 && 2.0 * 3 == 6 && type(1 - 1.0) == double",
        "-7 / 2 == -3 && -7 % 2 == -1 && 7 % -2 == 1 && 1.0 / 0.0 > 1e308 && 1.0 / -0.0 < 0",
        "0.0 / 0.0 != 0.0 / 0.0 && [0.0 / 0.0].all(nan, [nan] != [nan] && !(nan in [nan]))",
        "dyn(9223372036854775807) >= 9223372036854775808.0",
        "(absent || true) && !(absent && false) && (1 || true) && [0, 1].exists(n, 1 / n == 1)",
        "[1].all(x, [2].all(x, x == 2) && x == 1) && [1, 2, 3].map(n, n > 1, n * n) == [4, 9]",
        "[1, 2].exists_one(n, n == 2) && ![2, 2].exists_one(n, n == 2)",
        r"'a\x00b'.contains('b') && 'a\x00b'.matches('b$') && size('a\x00b') == 3",
        r"!'a\nb'.matches('a.b') && 'a\nb'.matches('(?s)a.b') && !'a\n'.matches('a$') && 'é'.matches('^.$')",
        "'ÀB'.lowerAscii() == 'Àb' && 'ßa'.upperAscii() == 'ßA' && '\\x1fa '.trim() == '\\x1fa'",
        "'abc'.substring(1, 3) == 'bc' && 'abc'.split('', 2) == ['a', 'bc'] && ''.split('') == []",
        "string(1000000.0) == '1000000' && string(0.5) == '0.5' && string(true) == 'true'",
        "'%s|%b|%x|%X|%o|%.1e'.format([{'b': [1.0, null], 'a': 'x'}, 5, -255, 'hi', 8, 150]) =="
        "'{a: x, b: [1, null]}|101|-ff|6869|10|1.5e+02'",
        r"""r'\' == '\\' && "\"" == '"' && '''a'b''' == "a'b" && '\101\x41\u0041' == 'AAA' && '//' != ''""",
        "[1, 2,] == [1, 2] // it's a comment\n && {'a-b': 1,}.`a-b` == 1 && {'nullable': 1}.nullable == 1",
        "type(null) == null_type && type(int) == type && type(duration('1s')) == google.protobuf.Duration",
        "timestamp('2030-01-01T01:00:00+01:00') == timestamp('2030-01-01T00:00:00Z')",
        "string(timestamp(0) + duration('1ns')) == '1970-01-01T00:00:00.000000001Z'",
        "timestamp('2030-07-01T12:00:00Z').getHours('Europe/Paris') == 14 && duration('-90m').getHours() == -1",
    ],
)
def test_these_hold(source):
    assert cel.evaluate(source, {}) is True


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("'a' in 'abc'", "is a string, not a list or a map"),
        ("'abc'.exists(c, true)", "not a list or a map"),
        ("'abc'[0]", "does not apply to a string"),
        ("[1, 2][-1]", "a list of 2 has no item `-1`"),
        ("[1, 2][dyn(true)]", "is a bool, not a number"),
        ("{1: 'a'}[true]", "is missing"),
        ("{'a': 1, 'a': 2}", "repeats the key `a`"),
        ("{1.5: 1}", "cannot be a key"),
        ("'abc'.charAt(-1)", "no position"),
        ("'abc'.substring(2, 1)", "ends before it starts"),
        ("dyn(true) + 1", "is a bool, not a number"),
        ("dyn(true) > 0", "is a bool, not a number"),
        ("dyn('a') * 3", "is a string, not a number"),
        ("dyn(1) ? 1 : 2", "is an int, not a bool"),
        ("false || dyn('yes')", "is a string, not a bool"),
        ("first || second", "`first`"),
        ("9223372036854775807 + 1", "out of range"),
        ("-9223372036854775808 % -1", "out of range"),
        ("1 / 0", "division by zero"),
        ("double(dyn('NaN')) > 100", "NaN"),
        ("double(dyn('NaN')) <= dyn(100)", "NaN"),
        ("int('1_000')", "not an int"),
        ("int('٣')", "not an int"),
        ("double(' 1')", "not a number"),
        ("timestamp('2030-01-31')", "not a timestamp"),
        ("timestamp('2030-02-30T00:00:00Z')", "not a timestamp"),
        ("duration('1d')", "units: h, m, s"),
        ("timestamp(0).getHours(dyn('../UTC'))", "not a time zone"),
        ("'a'.matches(dyn('(?=a)'))", "not an RE2 pattern"),
        ("'%d'.format(['1'])", "cannot write a string as `%d`"),
        ("'%s %s'.format([1])", "more clauses than values"),
        ("dyn('a').__class__", "is a string, not a map"),
        ("{'a': 1}.items", "the key `items` is missing"),
    ],
)
def test_these_fail_and_say_why(source, message, capfd):
    with pytest.raises(cel.CelError, match=message):
        cel.evaluate(source, {})
    assert capfd.readouterr() == ("", "")


def test_results_are_pythons_own_values():
    result = cel.evaluate("{'at': timestamp(60), 'for': [duration('1.5s')], 'items': items}", {"items": (1, (2,))})
    assert result == {"at": datetime(1970, 1, 1, 0, 1, tzinfo=UTC), "for": [timedelta(seconds=1.5)], "items": [1, [2]]}


def test_the_longest_dotted_name_wins():
    assert cel.evaluate("a.b.c", {"a.b": {"c": "long"}, "a": {"b": {"c": "short"}}}) == "long"


def test_a_name_that_python_reserves_or_generated_code_uses_is_just_a_name():
    variables = {"error": 1, "v0": 2, "None": 3, "__builtins__": 4}
    assert cel.evaluate("[10].map(lambda, lambda + error + v0 + None + __builtins__)", variables) == [20]


def test_macros_nest_deeper_than_pythons_blocks_do():
    source = "n > 0"
    for _ in range(20):
        source = f"[1].exists(x, absent || {source})"
    assert cel.evaluate(source, {"n": 1}) is True


def test_a_condition_may_list_thousands_of_alternatives():
    assert cel.evaluate(" || ".join(f"name == 'n{n}'" for n in range(1500)), {"name": "n1499"}) is True


def test_threads_share_one_function():
    function = cel.compile("[1, 2, 3].map(x, x * n)", {"n": cel.DYN}).function
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(function, range(2000))) == [[n, 2 * n, 3 * n] for n in range(2000)]


def test_expressions_of_one_outline_keep_their_own_names_and_values():
    variables = {"a": {"b": 1, "longer": "x"}, "other": {"c": -2.5}}
    sources = ["a.b == 1", "other . c == -2.5", "a.longer == 'x'", "a.b == 0x1", "a.b // why\n == 2", "a.`b` == 1e0"]
    assert [cel.evaluate(source, variables) for source in sources] == [True, True, True, True, False, True]


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("true || false && false", True),
        ("(true || false) && false", False),
        ("false && true || true && true", True),
        ("true || true ? false : true || true", False),
        ("[true || false][0] && '||' != '&&'", True),
    ],
)
def test_outermost_operators_bind_as_inner_ones_do(source, value):
    assert cel.evaluate(source) is cel.evaluate(f"({source})") is value
