"""The manual names all that a policy can say and read, and all that the log holds."""

import dataclasses
import re
from typing import get_args, get_type_hints

import yaml

import callgate
from callgate import cel
from callgate.cli import COMMANDS
from callgate.formats import stops
from callgate.inspectors import INSPECTORS
from callgate.policy import schema
from callgate.testing import Finding
from callgate.trace import record
from tests.cli.samples import EXAMPLES

DOCS = EXAMPLES.parent / "docs"


def named(page, below="# "):
    text = (DOCS / page).read_text(encoding="utf-8").partition(below)[2]
    prose = re.sub(r"(?ms)^```.*?^```$", "", text)
    return {code.partition(": ")[0].partition("(")[0] for code in re.findall(r"`(.+?)`", prose)}


def test_every_key_is_in_the_reference():
    sections = schema.Section.__subclasses__() + schema.Step.__subclasses__()
    keys = {field.alias or name for section in sections for name, field in section.model_fields.items()}
    assert keys - named("policy-reference.md") == set()


def test_every_variable_is_in_the_reference():
    variables = set()
    for name, declared in callgate.Gate().policy.declarations.items():
        variables |= {f"{name}.{field}" for field in declared.fields} if isinstance(declared, cel.Record) else {name}
    assert variables - named("policy-reference.md") == set()


def test_every_default_rule_is_explained():
    assert {rule.id for rule in callgate.Gate().policy.rules} - named("why-rejected.md") == set()


def test_every_pack_rule_and_var_is_in_the_manual():
    page = (DOCS / "packs.md").read_text(encoding="utf-8")
    for pack in (EXAMPLES.parent / "policies").glob("*.yaml"):
        content = yaml.safe_load(pack.read_text(encoding="utf-8"))
        names = [*(rule["id"] for rule in content["rules"]), *content.get("vars", ())]
        assert pack.stem == "default" or [name for name in names if f"`{name}`" not in page] == []


def test_every_inspected_field_is_in_the_manual():
    fields = {field.name for inspector in INSPECTORS.values() for field in dataclasses.fields(inspector.fact)}
    assert fields - named("packs.md", below="\n## Inspectors\n") == set()


def test_the_manual_gives_each_stop_word_its_meaning():
    section = (DOCS / "providers.md").read_text(encoding="utf-8").partition("## Stop words")[2].partition("\n## ")[0]
    rows = [re.findall(r"`(\w+)`", row) for row in re.findall(r"^\| `(?!stop`).*", section, re.MULTILINE)]
    assert {word.lower(): stop for stop, *words in rows for word in words} == stops._MEANING


def test_every_field_of_a_record_is_in_the_manual():
    fields = {*record.Answered.__struct_fields__, *record.Result.__struct_fields__}
    assert fields - named("decision-log.md", below="\n## Records\n") == set()


def test_every_kind_of_finding_is_in_the_reference():
    assert set(get_args(get_type_hints(Finding)["kind"])) - named("policy-reference.md") == set()


def test_every_command_is_in_the_manual():
    assert set(COMMANDS) - named("start.md", below="\n## Commands\n") == set()
