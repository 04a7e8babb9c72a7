"""Real agent programs and frameworks under `callgate run`. `.ci/agents` installs them, and runs this file."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.proxy.harness import Numbered, format_of, said
from tests.proxy.sdks import history_of

INSTALLED = Path(os.environ.get("CALLGATE_AGENTS", ""))
PROGRAMS = Path(__file__).parent / "agents"
SHELLS = {"Bash": "command", "bash": "command", "run_shell_command": "command", "exec_command": "cmd"}
REFUSAL = "Not that file."

pytestmark = pytest.mark.skipif("CALLGATE_AGENTS" not in os.environ, reason="`.ci/agents` runs these")


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def claude_code(home, url):
    # Its settings go before the environment, so they must not lead around the proxy.
    put(home / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": url}})
    (program,) = INSTALLED.glob("node_modules/@anthropic-ai/claude-code-*/claude")
    return [program, "-p", "Go.", "--allowedTools", "Bash"]


def codex(home, url, settings=None):
    settings = settings or f'openai_base_url = "{url}/v1"'
    put(home / ".codex/config.toml", f"check_for_update_on_startup = false\nanalytics.enabled = false\n{settings}")
    options = ["--skip-git-repo-check", "--sandbox", "danger-full-access", "-c", 'model="m"']
    return [INSTALLED / "node_modules/.bin/codex", "exec", *options, "Go."]


def codex_with_own_provider(home, url):
    return codex(home, url, f'model_provider = "own"\n[model_providers.own]\nname = "Own"\nbase_url = "{url}/v1"')


def gemini_cli(home, url):
    security = {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}}
    put(home / ".gemini/settings.json", {"security": security, "privacy": {"usageStatisticsEnabled": False}})
    return [INSTALLED / "node_modules/.bin/gemini", "-y", "-m", "gemini-2.5-flash", "-p", "Go."]


def node(script, *arguments):
    def command(home, url):
        (home / "node_modules").symlink_to(INSTALLED / "node_modules")
        return ["node", shutil.copy(PROGRAMS / script, home), *arguments]

    return command


def python(environment, name):
    return lambda home, url: [INSTALLED / environment / "bin/python", PROGRAMS / "frameworks.py", name]


AGENTS = {
    "claude-code": claude_code,
    "codex": codex,
    "codex-own-provider": codex_with_own_provider,
    "gemini-cli": gemini_cli,
    "ai-sdk-chat": node("ai_sdk.mjs", "chat"),
    "ai-sdk-responses": node("ai_sdk.mjs", "responses"),
    "langchain-js": node("langchain.mjs"),
    "adk": python("frameworks", "adk"),
    "strands-chat": python("frameworks", "strands_chat"),
    "strands-anthropic": python("frameworks", "strands_anthropic"),
    "openai-agents": python("frameworks", "openai_agents_with_setting"),
    "crewai": python("crewai", "crewai"),
}


def run(agent, provider, tmp_path):
    """The files that the agent's calls made, the histories that the model saw, and the process."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "agents run with only loopback"
    home, work, histories = tmp_path / "home", tmp_path / "work", []
    home.mkdir()
    work.mkdir()
    # The first call that runs fails, so it must not count as the one success that the policy allows.
    commands = ("touch refused", "touch cut", "touch no/folder", "touch ran", "touch late")
    script = [(command, "length" if command == "touch cut" else "end") for command in commands]

    def choose(request):
        shell = next((name for name in SHELLS if f'"name": "{name}"' in json.dumps(request.get("tools"))), None)
        if shell:
            histories.append(history_of(request))
        if not shell or not script:
            return Numbered([], said(format_of(provider.heads[-1].path), "").stop, "Done.", number=9)
        command, stop = script.pop(0)
        return Numbered([(shell, {SHELLS[shell]: command})], stop, number=len(script))

    provider.choose = choose
    command = '(has(args.cmd) ? args.cmd : args.command) == "touch refused"'
    rules = [
        {"id": "file", "when": command, "action": "reject", "message": REFUSAL},
        {"id": "once", "when": "rollout.succeeded.exists(tool, true)", "action": "reject"},
    ]
    put(tmp_path / "policy.json", {"rules": rules})
    env = {
        **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY"), "dummy"),
        **dict.fromkeys(("DO_NOT_TRACK", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"), "1"),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST"), provider.url),
        "OPENAI_BASE_URL": f"{provider.url}/v1",
        "CREWAI_DISABLE_TELEMETRY": "true",
        "HOME": str(home),
        "PATH": os.environ["PATH"],
    }
    gated = [sys.executable, "-m", "callgate", "run", "--policy", tmp_path / "policy.json", "--"]
    quiet = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 240}
    process = subprocess.run([*gated, *agent(home, provider.url)], cwd=work, env=env, **quiet)
    return sorted(file.name for file in work.iterdir()), histories, process


@pytest.mark.parametrize("agent", AGENTS)
def test_only_the_good_call_runs_and_the_model_is_told_of_the_others(agent, provider, tmp_path):
    files, histories, process = run(AGENTS[agent], provider, tmp_path)
    assert (files, process.returncode) == (["ran"], 0), process.stdout + process.stderr
    assert "2 calls let through, 3 refused" in process.stderr
    last = json.dumps(histories[-1])
    assert "callgate_" not in last and REFUSAL in last and "arrived incomplete" in last
    assert "touch refused" in last or "item_reference" in last


def test_smolagents_has_its_results_read_out_of_its_text(provider, tmp_path):
    files, histories, process = run(python("smolagents", "smolagents"), provider, tmp_path)
    assert files == ["ran"] and "2 calls let through, 3 refused" in process.stderr, process.stdout + process.stderr
    assert REFUSAL in json.dumps(histories[-1])


def test_where_a_framework_raises_on_an_unknown_tool_nothing_runs(provider, tmp_path):
    files, _, process = run(python("frameworks", "openai_agents"), provider, tmp_path)
    assert files == [] and "ModelBehaviorError" in process.stderr
