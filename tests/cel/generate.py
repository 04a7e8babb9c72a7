"""Random expressions over random JSON, mostly well typed, with a wrong type or a missing key now and then.

They leave out the order of a map's keys, and these cases, in which callgate differs from Google's evaluator:

- JSON does not tell ints from doubles, so `1 + 0.5`, `math.ceil(2)`, `[2, 1.5].sort()` and `list[?1.0]` work, and
  `string(1000000.0)` is "1000000".
- Each step after a `?` is optional, so `args.?list[5]` past the end is empty.
- Ordering NaN fails, or the text "NaN" would pass `double(args.amount) > 100`.
- Conversions take only plain forms: `int(" 1")`, `double("0x10")`, `int(true)` and a leap second fail.
- A map with both `true` and `1` as keys fails, since Python cannot hold one.
- `"".split("")` is `[]`, and `"abc".substring(1, 3)` works, where cel-expr-python 0.1.4 fails.
"""

import json
import re

from callgate import cel

INTS = [0, 1, -1, 2, 3, 7, -7, 100, 2**53 + 1, 2**63 - 1, -(2**63)]
DOUBLES = [0.0, 1.0, -1.5, 0.5, 3.0, 100.0, 2.0**53, 2.0**63, 1e-9]
STRINGS = ["", "a", "b", "ab", "abab", "A b", "a,b", "12", "-7", "1.5", "true", "é", "Σß", "😀a", "\ta\n", "'\"\\"]

# In a form, each word in angle brackets is a smaller expression. `<x:int>` binds `x` for the rest of the form.
FORMS = {
    "bool": [
        *(f"(<{kind}> {op} <{kind}>)" for kind in ("number", "string") for op in ("<", "<=", ">", ">=")),
        *(f"(<{kind}> {op} <{kind}>)" for kind in ("any", "number", "string", "bool") for op in ("==", "!=")),
        *["(<bool> && <bool>)", "(<bool> || <bool>)", "(<bool> && <bool> || <bool> && <bool> && <bool>)"] * 3,
        *(f"<string>.{name}(<string>)" for name in ("contains", "startsWith", "endsWith")),
        *(f"<ints>.{name}(<x:int>, <bool>)" for name in ("all", "exists", "exists_one")),
        *(f"<{kind}>.{name}(<y:string>, <bool>)" for kind in ("strings", "map") for name in ("all", "exists")),
        *("<mixed>.exists(<z:any>, <bool>)", "(!<bool>)", "(<bool> < <bool>)", "(<time> < <time>)"),
        *("(<any> in <mixed>)", "(<any> in <strings>)", "(<number> in <ints>)", "(<string> in <map>)"),
        *("(<any> in ['a', 'ab', '12'])", "(<string> in ['a', ''])", "has(<map>.a)", "has(args.absent)"),
        *("<string>.matches('^a.*b$|[0-9]')", "<string>.matches(<string>)", "(type(<any>) == type(<any>))"),
        *("bool(<string>)", "(<span> >= <span>)", "(<any> == null)"),
    ],
    "int": [
        *(f"(<int> {op} <int>)" for op in "+-*/%"),
        *(f"size(<{kind}>)" for kind in ("string", "mixed", "map")),
        *(f"<string>.{name}(<string>{start})" for name in ("indexOf", "lastIndexOf") for start in ("", ", <int>")),
        *(f"<time>.get{part}()" for part in ("FullYear", "Month", "Date", "DayOfWeek", "DayOfYear", "Hours")),
        *("(-(<int>))", "int(<double>)", "int(<string>)", "int(<time>)", "<ints>[<int>]"),
        *("<span>.getMinutes()", "<span>.getMilliseconds()", "<time>.getDayOfMonth('Asia/Tokyo')"),
    ],
    "double": [
        "(<double> + <double>)",
        "(<double> - <double>)",
        "(<double> * 0.5)",
        "(<double> / 4.0)",
        "double(<int>)",
    ],
    "string": [
        *(f"<string>.{name}()" for name in ("lowerAscii", "upperAscii", "trim", "reverse")),
        *("(<string> + <string>)", "string(<int>)", "string(<time>)", "string(<span>)", "strings.quote(<string>)"),
        *("<string>.charAt(<int>)", "<string>.substring(<int>)"),
        # Google's fails when a substring ends where its string does.
        "(<string> + 'abcd').substring(<int>, 3)",
        *("<string>.replace(<string>, <string>)", "<string>.replace(<string>, <string>, <int>)"),
        *("<strings>.join(<string>)", "<strings>[<int>]", "'%s: %d%% %.2f'.format([<strings>, <int>, <double>])"),
    ],
    "ints": [
        *("[<int>, <int>]", "(<ints> + <ints>)", "<ints>.filter(<x:int>, <bool>)", "<ints>.map(<x:int>, <int>)"),
        "<strings>.map(<y:string>, <bool>, <int>)",
    ],
    "strings": ["[<string>, <string>]", "<string>.split('a')", "('b' + <string>).split(<string>, <int>)"],
    "mixed": ["[<any>, <any>]", "(<mixed> + <strings>)", "<ints>"],
    # Google's gives up on the whole expression at a repeated key.
    "map": ["{'a': <any>, <string> + 'b': <any>}"],
    "time": ["(<time> + <span>)", "(<time> - <span>)"],
    "span": ["(<time> - <time>)", "(<span> - <span>)"],
}
# Google's has no two-variable macros, sets or `sum`, so test_extensions.py gives it those in longhand.
EXTENSIONS = {
    "bool": [
        *("<maybe>.hasValue()", "(<maybe> == <maybe>)", "args.?bool.orValue(<bool>)", "has(args.?absent.a)"),
        *(f"math.{name}(<double>)" for name in ("isInf", "isNaN", "isFinite")),
        *("cel.bind(<x:int>, args.int + 1, <bool>)", "cel.bind(<y:string>, args.absent, <bool>)"),
        *("(<maybe>.orValue(<any>) == <any>)", "(<maybe>.value() == <any>)"),
    ],
    "int": [
        *(
            f"math.{name}({given})"
            for name in ("greatest", "least")
            for given in ("<int>, <int>, <int>", "dyn(<ints>)")
        ),
        *(f"math.{name}(<int>)" for name in ("abs", "sign", "bitNot")),
        *(f"math.bit{name}(<int>, <int>)" for name in ("And", "Or", "Xor")),
        *(f"math.bitShift{name}(<int>, <int> % 100)" for name in ("Left", "Right")),
        *("<ints>[?<int>].orValue(<int>)", "<ints>.first().orValue(<int>)", "<ints>.last().value()"),
        *("cel.bind(w, <int>, w - w / 2 + <int>)", "<ints>.first().optMap(<x:int>, <int>).orValue(0)"),
    ],
    "double": [f"math.{name}(<double>)" for name in ("ceil", "floor", "round", "trunc", "abs", "sign")],
    "ints": [
        *(f"<ints>.{call}" for call in ("sort()", "reverse()", "distinct()", "slice(<int> % 2, <int> % 4)")),
        *("lists.range(<int> % 5)", "[<ints>, <ints>].flatten()", "<ints>.sortBy(x, -x)"),
    ],
    "strings": ["<strings>.sort()", "<strings>.distinct()"],
    "mixed": [
        *("<mixed>.distinct()", "<mixed>.flatten(<int> % 3)", "[?<maybe>, <any>, ?<maybe>]"),
        "optional.unwrap([<maybe>, <maybe>])",
    ],
    "map": ["{?'a': <maybe>, 'b': <any>}"],
    "maybe": [
        *("<map>.?a", "<map>[?<any>]", "<mixed>[?<int>]", "args.?map.a", "<maybe>.or(<maybe>)"),
        *("optional.of(<any>)", "optional.ofNonZeroValue(<any>)", "<maybe>.optFlatMap(<z:any>, <maybe>)"),
    ],
}
for _kind, _forms in EXTENSIONS.items():
    FORMS.setdefault(_kind, []).extend(_forms)
FIXED = {
    "maybe": ["optional.none()", "args.?absent", "args.?int", "args[?'mixed']", "the_map.?b"],
    "time": ["timestamp('2024-02-29T23:59:59.5Z')", "timestamp('1969-12-31T12:00:00-08:00')", "timestamp(86400)"],
    "span": ["duration('1h30m')", "duration('-1.25s')", "duration('0')", "duration('36h')"],
}
DECLARED = {
    "bool": cel.BOOL,
    "int": cel.INT,
    "double": cel.DOUBLE,
    "string": cel.STRING,
    "ints": cel.ListOf(cel.INT),
    "strings": cel.ListOf(cel.STRING),
    "mixed": cel.ListOf(cel.DYN),
    "map": cel.MapOf(cel.DYN),
}
DECLARATIONS = {"args": cel.MapOf(cel.DYN), **{f"the_{kind}": type for kind, type in DECLARED.items()}}


def value(rng, kind, depth=2):
    if kind == "any":
        kind = rng.choice(["null", "bool", "int", "double", "string", *(["mixed", "map"] if depth else [])])
    if kind == "map":
        return {key: value(rng, "any", depth - 1) for key in rng.sample(STRINGS[:5], rng.randrange(4))}
    if item := {"ints": "int", "strings": "string", "mixed": "any"}.get(kind):
        return [value(rng, item, depth - 1) for _ in range(rng.randrange(4))]
    return rng.choice({"null": [None], "bool": [True, False], "int": INTS, "double": DOUBLES, "string": STRINGS}[kind])


def variables(rng):
    """Values for `DECLARATIONS`: one of each kind under `args`, where its type is unknown, and one declared."""
    args = {kind: value(rng, kind) for kind in DECLARED}
    return {"args": args, **{f"the_{kind}": value(rng, kind) for kind in DECLARED}}


def expression(rng, kind, depth, bound=None):
    bound = dict(bound or {})
    if kind == "any" and "z" in bound and rng.random() < 0.5:
        return "z"
    if kind in ("any", "number"):
        kind = rng.choice(list(DECLARED) if kind == "any" else ["int", "double"])
    if depth <= 0 or rng.random() < 0.2:
        return _leaf(rng, kind, bound)

    def fill(hole):
        if hole[1]:
            bound[hole[1]] = hole[2]
            return hole[1]
        return expression(rng, hole[2], depth - 1, bound)

    return re.sub(r"<(?:(\w):)?(\w+)>", fill, rng.choice([*FORMS[kind], f"(<bool> ? <{kind}> : <{kind}>)"]))


def _leaf(rng, kind, bound):
    if rng.random() < 0.04:
        return rng.choice(["args.absent", "dyn(null)", "dyn(args.ints)[9]"])
    if kind in FIXED:
        return rng.choice(FIXED[kind])
    if rng.random() < 0.03:
        return "args.map" if kind == "string" else "args.ints" if kind in ("bool", "int", "double") else "args.int"
    literal = f"({json.dumps(value(rng, kind), ensure_ascii=False)})"
    items = [name for name in bound if bound[name] == kind]
    return rng.choice([literal, literal, f"args.{kind}", f"args['{kind}']", f"the_{kind}", *items * 4])
