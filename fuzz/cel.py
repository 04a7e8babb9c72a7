"""Fuzzes CEL. Run from the project's root: python -m fuzz.cel -runs=100000

Damaged expressions over strange Python values may raise only CelError, and whole ones over JSON must agree with
Google's evaluator.
"""

import warnings
from collections import OrderedDict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from http import HTTPStatus

from callgate import cel
from fuzz.dice import damage_text, fuzz
from tests.cel import declared, generate
from tests.cel.test_reference import compare

DECLARATIONS = {**declared.DECLARATIONS, **generate.DECLARATIONS}
TOKENS = [
    *"()[]{}.,:?!-+*/%<>'\"\\`#\n\r\t\0\ud800é",
    *("&&", "||", "==", " in ", "//", "'''", "r'", "b'", "${", "\\u12", "\\777", "0x", "1u", "1e999", "-0.0", "9" * 30),
    *("null", "true", "has", "dyn", "type", "int", "x", "call", "call.commands", "call.commands[0].inner", "counts"),
    *(".?", "[?", ".orValue(x)", ".value()", "optional.of(", "cel.bind(x, ", "math.", ".sort()", ".flatten()"),
    *(".map(x, x)", ".format([])", ".getHours(the_string)", ".join()", ".size()", "[0]", ".inner", ".cwd", "vars"),
]
STRANGE = [
    *(float("nan"), float("inf"), 10**5000, -(10**30), Decimal("1.5"), Decimal("sNaN"), HTTPStatus.OK, 1j, object()),
    *("\ud800", "\0", "%s%.999f%", "(", "Asia", b"a", (1, "a"), {1, "a"}, {None: 1, (): 2, 0: 3}, OrderedDict(a=[])),
    *(datetime.min, datetime.max.replace(tzinfo=UTC), timedelta.max, declared.Command("ls"), declared.Command),
]


def survive(rng):
    """Put one input through one of the entry points, and tell how far it got."""
    source = damage_text(rng, generate.expression(rng, "any", rng.randint(1, 3)), TOKENS)
    named = dict(zip(declared.DECLARATIONS, declared.variables(), strict=True)) | generate.variables(rng)
    named["args"] |= {kind: rng.choice(STRANGE) for kind in rng.sample(list(generate.DECLARED), rng.randrange(5))}
    named["the_mixed"].append(rng.choice(STRANGE))
    variables, entry = list(named.values()), rng.choice(["evaluate", "template", "fuse", "explain", "function"])
    try:
        if entry == "evaluate":
            cel.evaluate(source, named)
        elif entry == "template":
            cel.template(f"a ${{{source}}} b", DECLARATIONS).function(*variables)
        elif entry == "fuse":
            cel.fuse([cel.compile(source, DECLARATIONS)])(*variables)
        else:
            getattr(cel.compile(source, DECLARATIONS), entry)(*variables)
    except cel.CelError:
        return "refused or failed"
    return "gave a value"


def attempt(dice):
    # The fuzzer cannot steer `random`. It would choose a batch most of the time, as that covers the most code.
    if dice.random() > 0.02:
        return survive(dice)
    compare(dice)
    return "a batch compared with Google's"


if __name__ == "__main__":
    warnings.simplefilter("error")
    fuzz(attempt, "callgate.cel")
