"""Our evaluator against Google's, with types unknown, with types declared, and fused."""

import json
import random

import pytest
from cel_expr_python import cel as google
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from callgate import cel
from tests.cel import generate

FAILS = "fails"
ENVIRONMENT = google.NewEnv(
    variables=dict.fromkeys(generate.DECLARATIONS, google.Type.DYN),
    extensions=[
        ext_strings.ExtStrings(),
        ext_bindings.ExtBindings(),
        ext_lists.ExtLists(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
    ],
)


def as_json(value):
    """So that 1, 1.0 and true all differ."""
    return json.dumps(value, sort_keys=True)


def reference(source, variables):
    result = ENVIRONMENT.compile(source, disable_check=True).eval(data=variables)
    return FAILS if result.type() == google.Type.ERROR else as_json(result.plain_value())


def trips_google(source, variables):
    """Inside nested macros, cel-expr-python 0.1.4 may take another macro's variable for the optional of an `optMap`."""
    if "Map(" not in source:
        return False
    result = ENVIRONMENT.compile(source, disable_check=True).eval(data=variables)
    return result.type() == google.Type.ERROR and ").hasValue()" in str(result.value())


def ours(function, *arguments):
    try:
        return as_json(function(*arguments))
    except cel.CelError:
        return FAILS


def compiled(source):
    """None for what is refused at load, such as `1 / 0` or comparing a string with a list."""
    try:
        return cel.compile(source, generate.DECLARATIONS)
    except cel.CelError:
        return None


def compare(rng):
    """Check a few expressions over one set of variables, and give the outcomes."""
    variables = generate.variables(rng)
    sources = [generate.expression(rng, kind, rng.randint(1, 4)) for kind in ("any", "any", "bool", "bool", "bool")]
    sources = [source for source in sources if not trips_google(source, variables)]
    outcomes = [reference(source, variables) for source in sources]
    conditions = []
    for source, outcome in zip(sources, outcomes, strict=True):
        assert ours(cel.evaluate, source, variables) == outcome, (source, variables)
        if expression := compiled(source):
            assert ours(expression.function, *variables.values()) == outcome, (source, variables)
            conditions.append((expression, outcome))

    matches = dict(cel.fuse([expression for expression, _ in conditions])(*variables.values()))
    for position, (expression, outcome) in enumerate(conditions):
        fused = "false" if position not in matches else FAILS if matches[position] else "true"
        assert fused == (outcome if outcome in ("true", "false") else FAILS), (expression, variables)
    return outcomes


@pytest.mark.parametrize("seed", range(4))
def test_generated_expressions_agree_with_googles_evaluator(seed):
    rng = random.Random(seed)
    outcomes = [outcome for _ in range(100) for outcome in compare(rng)]
    assert min(map(outcomes.count, ("true", "false", FAILS))) > len(outcomes) / 10
