import json
import runpy

import pytest

from callgate import testing
from tests.cli.samples import EXAMPLES


@pytest.mark.parametrize("name", ["rl_environment", "support_agent", "coding_agent"])
def test_an_examples_policy_passes_its_tests_with_no_finding(name):
    tools = json.loads((EXAMPLES / name / "tools.json").read_text())
    report = testing.run(EXAMPLES / name / "policy.yaml", tools=tools)
    assert (report.failures, report.findings, report.notes) == ([], [], [])


@pytest.mark.parametrize("name", ["airline", "retail"])
def test_a_policy_that_remembers_passes_its_tests_with_no_finding(name):
    report = testing.run(EXAMPLES / name / "policy.yaml")
    assert (report.failures, report.findings, report.notes) == ([], [], [])


def test_the_coding_policy_passes_with_no_schemas_as_in_a_hook():
    assert testing.run(EXAMPLES / "coding_agent" / "policy.yaml").failures == []


def test_the_support_agent_keeps_its_budget_and_its_data_across_snapshots(capsys):
    runpy.run_path(EXAMPLES / "support_agent" / "agent.py", run_name="__main__")
    assert [line.split()[:3] for line in capsys.readouterr().out.splitlines()[2:]] == [
        ["refund", "execute", "large_refund,"],
        ["refund", "reject", "refund_budget"],
        ["send_email", "reject", "exfiltration,"],
        ["send_email", "execute", "-"],
    ]
