"""What a policy file may hold. The descriptions of fields become an editor's hints, through `callgate schema`."""

import re
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from callgate.model import Action, Risk, Stop


def listed(value: Any) -> Any:
    """Wherever a policy takes a list of names, it takes one name too."""
    return [value] if isinstance(value, str) else value


def _expression(value: object) -> object:
    """YAML reads `when: true` and `add: 1` as values, and they are CEL as well."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = r"(\d+(?:\.\d+)?) ?([smhdw]) ?"


def _seconds(value: object) -> float:
    if not isinstance(value, str) or not re.fullmatch(f"(?:{_SPAN})+", value):
        raise ValueError("write a length of time with its unit, such as 90s, 15m, 24h, 7d or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_SPAN, value))


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[
    list[Name],
    BeforeValidator(listed),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]
Cel = Annotated[
    str,
    BeforeValidator(_expression),
    Field(min_length=1),
    WithJsonSchema({"type": ["string", "boolean", "number"]}),
]
Seconds = Annotated[
    float, Field(gt=0), BeforeValidator(_seconds), WithJsonSchema({"type": "string", "pattern": f"^(?:{_SPAN})+$"})
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class RuleEntry(Section):
    id: Name = Field(description="Names the rule in decisions, dashboards, `disable`, `exempt` and `stop_on`.")
    description: str = Field(default="", description="For readers of the policy. The model never sees it.")
    tool: Names = Field(default=["*"], min_length=1, description="A name, a glob or a list. Absent means every tool.")
    when: Cel = Field(default="true", description="CEL. The rule matches when this is true and `unless` is not.")
    unless: Cel = Field(default="false", description="CEL. An exception to `when`.")
    action: Action = Field(description="The strictest matching rule wins: stop, reject, ask, execute.")
    message: str = Field(default="", description="What the model is told. `${...}` is CEL.")
    tags: Names = Field(default=[], description="Copied to the decision. `stop_on` can name them.")
    shadow: bool = Field(default=False, description="Record matches in `decision.shadow`, and never enforce them.")
    locked: bool = Field(default=False, description="No file can disable, exempt, replace or shadow this rule.")


class ToolEntry(Section):
    risk: Risk = Field(default="unrated", description="The top-level `risk` key gives each level an action.")
    tags: Names = Field(default=[], description="Counted in `rollout.tags` when the tool runs.")
    shell: Cel | None = Field(default=None, description="CEL giving a command line or an argv. Fills `call.commands`.")
    paths: Names | None = Field(default=None, description="CEL giving a path or a list of them. Fills `call.paths`.")
    urls: Names | None = Field(default=None, description="CEL giving a URL or a list of them. Fills `call.urls`.")
    sql: Names | None = Field(default=None, description="CEL giving SQL text or a list of it. Fills `call.statements`.")
    failed: Cel | None = Field(default=None, description="CEL over `result`: true if it is no success.")


class CounterEntry(Section):
    tool: Names = Field(default=["*"], min_length=1, description="A name, a glob or a list. Absent means every tool.")
    add: Cel = Field(default="1", description="CEL giving a number, zero or more, to add for each call that runs.")
    by: Cel | None = Field(
        default=None, description='CEL giving a key, which has a sum of its own. 7, 7.0 and "7" are one.'
    )
    window: Seconds | None = Field(
        default=None,
        description="Count only what was added this recently, in s, m, h, d or w, such as 24h. "
        "An ask's amount counts while it waits, and its window starts at the approval.",
    )
    shared: bool = Field(default=False, description="One sum for all rollouts, and with a store for all processes.")


class RememberEntry(Section):
    tool: Names = Field(default=["*"], min_length=1, description="A name, a glob or a list. Absent means every tool.")
    key: Cel | None = Field(
        default=None,
        description='CEL giving a string, an int or a bool. The memory is then a map, in which 7 differs from "7".',
    )
    value: Cel = Field(default="result.text", description="CEL over `result.text`, `result.json` and `args`.")


class Step(Section):
    """One call, or one recorded response, and what must be decided."""

    tool: str | None = Field(default=None, description="The name of the tool that is called.")
    args: dict[str, Any] | str = Field(default={}, description="The arguments, as a mapping or as raw text.")
    response: str | dict[str, Any] | list[Any] | None = Field(
        default=None, description="A recorded response: a file beside the policy, a body or a list of events."
    )
    max_tokens: int | None = Field(default=None, description="The token limit that the response was sampled under.")
    context: dict[str, Any] = Field(default={}, description="What rules read as `context`.")
    now: AwareDatetime | None = Field(
        default=None, description="The time that rules see, such as 2030-01-31T09:00:00Z."
    )
    expect: Action | list[Action] | None = Field(default=None, description="The action; for a response, one per call.")
    rule: str | list[str | None] | None = Field(
        default=None, description="The deciding rule; for a response, one per call."
    )
    shadow: Names | None = Field(default=None, description="The shadow rules that must match.")
    answer: Literal["approve", "deny"] | None = Field(default=None, description="What a person answers to an ask.")
    result: Any = Field(default="ok", description="What the tool returns, for later steps.")
    fails: bool = Field(default=False, description="The tool raises an exception instead.")


class TestEntry(Step):
    name: str = Field(default="", description="Shown when the test fails.")
    given: dict[str, Any] = Field(default={}, description="Policy keys laid over this file, for this test alone.")
    each: dict[str, list[Any]] = Field(default={}, description="An argument's values: one test for each.")
    steps: list[Step] = Field(default=[], description="A sequence, decided in one rollout.")


class PolicyFile(Section):
    """A callgate policy."""

    editor_schema: str = Field(default="", alias="$schema")
    version: Literal[1] = Field(default=1, description="The version of the file format.")
    description: str = ""
    extends: Names = Field(default=[], description="Packs or files. What comes later overrides.")
    disable: Names = Field(default=[], description="Ids of rules to switch off.")
    exempt: dict[str, Cel] = Field(default={}, description="One more `unless` for a rule, by its id.")
    messages: dict[str, Name] = Field(default={}, description="A new message for a rule, by its id.")
    stop_on: Names = Field(default=[], description="Stop values, rule ids or rule tags that end the rollout.")
    stop_reasons: dict[str, Stop] = Field(default={}, description="What a server's own stop words mean.")
    default: Literal["execute", "ask", "reject"] = Field(default="execute", description="When no rule matches.")
    shadow: bool = Field(default=False, description="Only record what this file, and those it extends, would do.")
    vars: dict[str, Any] = Field(default={}, description="Values that expressions read as `vars.NAME`.")
    tools: dict[str, ToolEntry] = Field(default={}, description="Facts about tools, by name or glob.")
    risk: dict[Risk, Action] = Field(default={}, description="An action for each level of risk.")
    counters: dict[str, CounterEntry] = Field(
        default={}, description="Sums that rules read as `rollout.counters.NAME`."
    )
    remember: dict[str, RememberEntry] = Field(
        default={}, description="What to keep of results, for rules to read as `rollout.memory.NAME`."
    )
    rules: list[RuleEntry] = []
    redact: Names = Field(default=[], description="Argument names that the decision log masks.")
    tests: list[TestEntry] = Field(default=[], description="Run by `callgate test`.")

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_sections(cls, data: Any) -> Any:
        """A section whose entries are all commented out is null in YAML. A blank `default:` stays an error."""
        if not isinstance(data, dict):
            return data
        sections = {name for name, field in cls.model_fields.items() if isinstance(field.default, list | dict)}
        return {key: value for key, value in data.items() if value is not None or key not in sections}
