"""Optionals, `cel.bind`, two-variable macros, and the math, list, set and date functions."""

import random

import pytest

from callgate import Gate, cel
from tests.cel import generate
from tests.cel.declared import DECLARATIONS, compile, variables
from tests.cel.test_reference import ours, reference
from tests.turns import rule

# Google's evaluator lacks the form on the left, and has all that the one on the right needs.
LONGHAND = {
    "the_ints.all(i, x, i < x)": "lists.range(size(the_ints)).all(i, i < the_ints[i])",
    "args.mixed.exists(i, x, x < i)": "lists.range(size(args.mixed)).exists(i, args.mixed[i] < i)",
    "the_map.existsOne(k, v, v != k)": "the_map.exists_one(k, the_map[k] != k)",
    "args.ints.transformList(i, x, i > 0, x + i)": "lists.range(size(args.ints)).map(i, i > 0, args.ints[i] + i)",
    "args.map.transformMap(k, v, [k, v]).?a.orValue(0)": "has(args.map.a) ? ['a', args.map.a] : 0",
    "sets.contains(the_mixed, args.mixed)": "args.mixed.all(x, x in the_mixed)",
    "sets.intersects(the_ints, args.mixed)": "args.mixed.exists(x, x in the_ints)",
    "sets.equivalent(the_strings, args.strings)": "the_strings.distinct().sort() == args.strings.distinct().sort()",
    "args.ints.sum()": "args.ints[?0].orValue(0) + args.ints[?1].orValue(0) + args.ints[?2].orValue(0)",
    "args.strings.min()": "args.strings.sort()[0]",
    "the_ints.max()": "math.greatest(the_ints)",
    "args.strings.isSorted()": "args.strings == args.strings.sort()",
    "the_mixed.indexOf(args.int)": "lists.range(size(the_mixed)).filter(i, the_mixed[i] == args.int)[?0].orValue(-1)",
}


@pytest.mark.parametrize(("source", "longhand"), LONGHAND.items())
def test_a_form_that_google_lacks_agrees_with_its_longhand_there(source, longhand):
    rng, function = random.Random(0), cel.compile(source, generate.DECLARATIONS).function
    for _ in range(60):
        values = generate.variables(rng)
        assert ours(function, *values.values()) == reference(longhand, values), values


@pytest.mark.parametrize(
    "source",
    [
        "args.?`x-y`.orValue(1) == 2 && args[?'x-y'].hasValue() && args.? none.orValue(true)",
        "[?(args.?none), ?optional.of(1), // why\n ? args.?rows[0].n] == [1, 5] && {?('k'): args.?none} == {}",
        "args.?rows[9].n.orValue(0) == 0 && (true ?.5 : 1.0) == 0.5",
        "call.?name.value() == 'bash' && call.commands.map(c, c.?cwd.orValue('.')) == ['.', '/']",
        "call.commands.map(c, c.?inner.program.orValue('')) == ['ls', '']",
        "call.commands.last().mode.value() == 'write' && call.commands.sortBy(c, c.program)[0].program == 'rm'",
        "call.commands.first().optMap(c, c).value().inner.program == 'ls'",
        "cel.bind(c, call, c.stop == 'end') && cel.bind(x, 1 / size([]), true)",
        "cel.bind(x, args.rows, args.rows.all(args, x[0].n == args.n))",
        "cel.bind(x, [1], cel.bind(x, x + x, x) + x) == [1, 1, 1]",
        "type(int(math.abs(1.5))) == int",
        "[[1]].all(lists, lists.size() == 1)",
        "['a', 'b'].transformMapEntry(i, x, {x: i}) == {'a': 0, 'b': 1}",
        "{'a': 1, 'b': 2}.transformMap(k, v, v > 1, v * 2) == {'b': 4}",
        "[1, 0.5].sum() == 1.5 && [].sum() == 0 && [duration('1h'), duration('30m')].sum() == duration('90m')",
        "[1, 1.0, true, -0.0, 0, {'a': [1]}, {'a': [1.0]}].distinct().size() == 4",
        "math.round(0.49999999999999994) == 0 && math.round(-2.5) == -3 && math.ceil(2) == 2 && math.sqrt(9) == 3",
        "(args.rows + []).lastIndexOf({'n': 5}) == 0 && [2, 1.5].sort() == [1.5, 2]",
        "timestamp('2024-07-01', 'America/New_York') == timestamp('2024-07-01T04:00:00Z')",
        "timestamp('2024-01-01 09:30:00.25', 'Europe/Paris') == timestamp('2024-01-01T08:30:00.25Z')",
        "timestamp('2024-01-01T09:30+01:00', 'Asia/Tokyo') == timestamp('2024-01-01T08:30:00Z')",
        "timestamp('2024-11-03T01:30', 'America/New_York') == timestamp('2024-11-03T05:30:00Z')",
    ],
)
def test_it_holds(source):
    assert compile(source).function(*variables(rows=[{"n": 5}], **{"x-y": 2})) is True


@pytest.mark.parametrize(
    ("source", "value", "words"),
    [
        ("args.a.sum()", [1, "2"], "an item to sum is a string"),
        ("args.a.sum()", [True], "an item to sum is a bool"),
        ("args.a.sum()", [2**62, 2**62], "out of range"),
        ("args.?b.or(dyn(args.a))", 1, "is an int, not an optional"),
        ("args.a.max()", [1, "2"], "has no order"),
        ("math.greatest(1, double(args.a))", "NaN", "NaN"),
        ("args.a.indexOf('rm') >= 0", ["rm -rf"], "is a list, not a string"),
        ("args.?a.b.orValue(0)", "text", "is a string, not a map"),
        ("cel.bind(x, args.none + 1, x > 0)", 0, "`none` is missing"),
        ("args.a.transformMapEntry(i, x, {x: i})", ["k", "k"], "repeats the key"),
        ("timestamp(args.a)", "2024-05-15", "name its zone"),
        *(("timestamp(args.a, 'UTC')", text, "is not a date") for text in ("05/06/2024", "2024-05-15-05:00")),
    ],
)
def test_a_wrong_value_fails_with_its_cause(source, value, words):
    with pytest.raises(cel.CelError, match=words):
        compile(source).function(*variables(a=value))


@pytest.mark.parametrize(
    ("source", "ending"),
    [
        *((source, "Add `.orValue(fallback)`.") for source in ("args.?a == true", "args.?a > 1", "args.?a && true")),
        *((source, "Add `.orValue(fallback)`.") for source in ("args.b != args.?a", "args.?a in args.b")),
        ("args.a.orValue(1)", "`args.?name`."),
        ("args?.a", "is written `args.?name.orValue(fallback)`."),
        ("size(args.a, ?args.b)", "as optional."),
        ("args.a.all(x, x, true)", "is written `list.all(x, condition)`."),
        ("cel.bind(1, 2)", "is written `cel.bind(name, value, expression)`."),
        ("call.commands.exists(i, c, c.progam == '')", "Did you mean `program`?"),
        ("call.commands.first().?progam", "Did you mean `program`?"),
        ("cel.bind(v, vars, v.limt)", "Did you mean `limit`?"),
        ("timestamp('2024-13-01', 'UTC')", "`2030-01-31T09:00:00`."),
        ("timestamp(args.a, 'Paris')", "`+02:00`."),
        ("greatest(1, 2)", "Did you mean `math.greatest`?"),
        ("math.max(1, 2)", "Did you mean `math.greatest`?"),
        ("math.flor(1.5)", "Did you mean `math.floor`?"),
        ("max(1, 2)", "or `math.greatest(a, b)`."),
        ("hasIntersection(args.a, args.b)", "Write `sets.intersects(a, b)`."),
        ("now() > now", "Write `now`."),
        ("args.a.values()", "Write `map.transformList(key, value, value)`."),
        ("sum(args.a)", "Write `value.sum(...)`."),
        ("args.a.abs()", "Write `math.abs(...)`."),
        ("sets.union([], [])", "Known: sets.contains, sets.equivalent, sets.intersects."),
        *((f"args.a.{name}()", f"no method `{name}`.") for name in ("getHost", "containsIP", "findAll", "isInteger")),
        *((f"{name}(args.a)", f"no function `{name}`.") for name in ("isURL", "quantity", "cidr", "semver")),
    ],
)
def test_a_mistake_is_refused_at_load_with_a_true_hint_or_none(source, ending):
    with pytest.raises(cel.CelError) as error:
        compile(source)
    assert str(error.value).endswith(ending)


def dotted(paths):
    return " ".join(sorted(".".join(path) for path in paths))


@pytest.mark.parametrize(
    ("source", "reads", "unguarded", "item_reads"),
    [
        ("args.?a.b.orValue(args.c)", "args.a.b args.c", "args.c", ""),
        ("has(args.?a.b) || args[?'c'].hasValue()", "args.a.b args.c", "", ""),
        ("args.a[?args.k].x.hasValue()", "args.a args.k", "args.a args.k", "args.a.[].x"),
        ("args.?a.optMap(x, x.b).or(call.?name)", "args.a args.a.b call.name", "", ""),
        ("{?args.k: args.?a, 'l': [?args.?b]}", "args.a args.b args.k", "args.k", ""),
        ("cel.bind(o, args.a, o.b > vars.limit)", "args.a.b vars.limit", "args.a.b vars.limit", ""),
        ("cel.bind(args, [counts.x], args[0])", "counts.x", "counts.x", ""),
        ("args.a.all(x, x.b.exists(i, y, y.c))", "args.a", "args.a", "args.a.[].b args.a.[].b.[].c"),
        ("args.?a.orValue([]).filter(x, x.b).map(x, x.?c)", "args.a", "", "args.a.[].b args.a.[].c"),
        ("args.a.map(x, x.b).all(y, y.c)", "args.a", "args.a", "args.a.[].b"),
        ("args['[]'].b", "args.[].b", "args.[].b", ""),
    ],
)
def test_reads_are_seen_through_every_form(source, reads, unguarded, item_reads):
    expression = compile(source)
    assert [*map(dotted, (expression.reads, expression.unguarded, expression.item_reads))] == [
        reads,
        unguarded,
        item_reads,
    ]


def test_an_argument_that_is_not_among_the_reads_never_changes_the_result():
    rng, compared = random.Random(1), 0
    for _ in range(400):
        source, values = generate.expression(rng, "any", 3), generate.variables(rng)
        try:
            expression = cel.compile(source, generate.DECLARATIONS)
        except cel.CelError:
            continue
        read = {
            name: value if any(path[0] == name for path in expression.reads) else None for name, value in values.items()
        }
        read["args"] = {
            name: value
            for name, value in values["args"].items()
            if any(path[:2] == ("args", name) for path in expression.reads)
        }
        assert ours(expression.function, *read.values()) == ours(expression.function, *values.values()), source
        compared += 1
    assert compared > 200


def test_optionals_are_explained_and_shown_as_their_values():
    assert compile("cel.bind(o, args.?a, o.b.hasValue())").explain(*variables(a={"b": 1}))["args.a.b"] == "1"
    assert cel.template("${args.?a} ${args.?b}", DECLARATIONS).function(*variables(a="x")) == "x null"


def test_state_that_is_read_through_a_new_form_is_kept():
    rollout = Gate({"rules": [rule("again", when="cel.bind(r, rollout, r.?calls.f.orValue(0) > 0)")]}).rollout("r")
    assert [rollout.decide_call("f", {}).action for _ in range(2)] == ["execute", "reject"]


@pytest.mark.parametrize("key", ["null", "[1]", "{'a': 1}", "duration('1s')"])
def test_what_cannot_be_a_key_is_absent_from_a_map(key):
    source = f"{{'a': 1}}[?dyn({key})].orValue(7)"
    assert ours(cel.evaluate, source) == reference(source, {}) == "7"
