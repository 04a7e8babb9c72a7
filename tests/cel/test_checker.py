"""What is refused at load, and what an expression is known to read."""

import pytest

from callgate import cel
from tests.cel.declared import compile, variables


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("arg.path", "there is no variable `arg`. Did you mean `args`?"),
        ("call.trailing == True", "Did you mean `true`?"),
        ("call.trialing", "`call` has no `trialing`. Did you mean `trailing`?"),
        ("[call].all(c, c.trailing)", "`call` is no value by itself. Read a field: name, trailing"),
        ("has(vars.limt)", "Did you mean `limit`?"),
        ("vars['limt']", "Did you mean `limit`?"),
        ("call.commands.exists(c, c.inner.progam == 'rm')", "Did you mean `program`?"),
        ("call.commands.filter(c, true)[0].progam", "Did you mean `program`?"),
        ("call.commands.program", "`call.commands.exists(x, x.program ...)`"),
        ("call.name.length > 3", "Did you mean `size()`?"),
        ("args.a.startswith('x')", "Did you mean `startsWith`?"),
        ("args.a.lower()", "Did you mean `lowerAscii`?"),
        ("args.get('a')", "map.?key.orValue(fallback)"),
        ("len(args.a)", "Did you mean `size`?"),
        ("contains(args.a, 'x')", "is a method"),
        ("args.a.int()", "is a function"),
        ("args.a.contains()", "It takes (string, string)."),
        ("call.commands.contains('x')", "Write `item in list`."),
        ("'rm' in call.name", "Write `call.name.contains('rm')`."),
        ("'rm' in call.commands", "never equals `'rm'`"),
        ("call.name > 1", "`>` does not apply to a string and an int"),
        ("call.trailing == 'true'", "`call.trailing` is a bool, so it never equals `'true'`."),
        ("call.name != null", "never equals `null`"),
        ("call.stop == 'max_tokens'", "`call.stop` is never `max_tokens`. Did you mean `length`?"),
        ("'lenght' != call.stop", "Did you mean `length`?"),
        ("call.stop in ['end', 'lenght']", "Did you mean `length`?"),
        ("'wirte' in call.commands.map(c, c.mode)", "Did you mean `write`?"),
        ("call.name && true", "`call.name` is a string, not a bool."),
        ("call.name.all(c, true)", "not a list or a map"),
        ("args.a.exists(x > 1)", "`list.exists(x, condition)`"),
        ("has(args)", "`has(args.path)`"),
        ("args.a.matches('(')", "`(` is not an RE2 pattern: missing )"),
        ("duration('2d')", "not a duration"),
        ("timestamp(args.a).getHours('Europe/Pariss')", "not a time zone"),
        ("1u", "uint"),
        ("uint(args.a)", "not supported"),
        ("b'a'", "bytes"),
        ("Thing{a: 1}", "protobuf"),
        ("9223372036854775808", "too large"),
        (r"args.a.matches('\d')", "raw string"),
        (r"'\ud800'", "not a character"),
        ("args.a == '" + r"\\" * 200, "not closed"),
        (" // nothing", "empty"),
        ("args.a >", "ends too soon"),
        ("(args.a > 1", "`(` is never closed"),
        ("args.a and args.b", "unexpected `and` at character 8. Write `&&`"),
        ("1true", "unexpected `true` at character 2"),
        ("args.a inargs.b", "unexpected `inargs` at character 8"),
        ("args.a && || args.b", "unexpected `||` at character 11"),
        ("args.a &&", "ends too soon"),
        ("args.a = 1", "Compare with `==`"),
        ("args.a not in [1]", "`!(a in b)`"),
        ("args.a == “x”", "straight quotes"),
        ("${args.a}", "messages only"),
        ("[" * 70 + "]" * 70, "nested more than 64 deep"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_refused_with_its_likely_fix(source, message):
    with pytest.raises(cel.CelError) as error:
        compile(source)
    assert message in str(error.value)


@pytest.mark.parametrize(
    "source",
    [
        "call.stop == 'end' && call.stop != call.name && call['name'] == 'bash'",
        "counts['bash'] == 2 && counts.other == 0 && counts[call.name + '!'] == 0 && !('other' in counts)",
        "call.commands.exists(c, c.inner.program == 'ls' && 'ls' in c.words)",
        "call.commands.map(c, has(c.cwd)) == [false, true] && call.commands[0].cwd == null",
        "call.commands.exists(c, c.cwd.startsWith('/')) && call.commands[1].inner == null",
        "(call.trailing ? [] : call.commands + call.commands).exists(c, c.mode == 'write')",
        "dyn(call.commands)[0].program == 'sudo'",
    ],
)
def test_declared_values_are_read_as_declared(source):
    assert compile(source).function(*variables()) is True


def test_a_field_of_null_fails():
    with pytest.raises(cel.CelError, match=r"`c\.inner` is null"):
        compile("call.commands.all(c, c.inner.program == 'ls')").function(*variables())


@pytest.mark.parametrize(
    ("source", "reads", "unguarded"),
    [
        ("args.a.b > vars['limit']", "args.a.b vars.limit", "args.a.b vars.limit"),
        ("args[call.name]", "args call.name", "args call.name"),
        ("args.a[0].b", "args.a", "args.a"),
        ("has(args.a) && args.a.b > args.c", "args.a args.a.b args.c", "args.c"),
        ("'a' in args && args.a", "args.a", ""),
        ("args.a.exists(args, args.b)", "args.a", "args.a"),
    ],
)
def test_an_expression_knows_what_it_reads(source, reads, unguarded):
    expression = compile(source)
    assert expression.reads == {tuple(path.split(".")) for path in reads.split()}
    assert expression.unguarded == {tuple(path.split(".")) for path in unguarded.split()}


def test_explain_shows_each_read_or_why_it_has_no_value():
    explained = compile("args['a b'] == call.stop || args.gone || args.n > vars.limit").explain(
        *variables(**{"a b": ["x"], "n": 1.5})
    )
    assert explained == {
        'args["a b"]': '["x"]',
        "call.stop": '"end"',
        "args.gone": "(the key `gone` is missing)",
        "args.n": "1.5",
        "vars.limit": "5",
    }


@pytest.mark.parametrize("key", ["path", "in", "true", "null", "if", "a-b", "é", "😀", '"\\\n\x00', ""])
def test_the_source_of_a_path_reads_that_path(key):
    assert compile(cel.source_of(("args", key))).reads == {("args", key)}
