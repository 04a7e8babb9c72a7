"""The hook inside the real Claude Code, Codex and Gemini CLI, set up by `callgate init`. `.ci/agents` runs it."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hooks.residents import residents

if "CALLGATE_AGENTS" not in os.environ:
    pytest.skip("`.ci/agents` runs these", allow_module_level=True)

from tests.proxy.harness import Loop, Numbered, Provider, format_of, said
from tests.proxy.test_agents import SHELLS, claude_code, codex_with_own_provider, gemini_cli, put

SERVER = Path(__file__).with_name("server.py")


def codex(home, url):
    command = codex_with_own_provider(home, url)
    with (home / ".codex/config.toml").open("a") as settings:
        settings.write(f'\n[projects."{home.parent / "work"}"]\ntrust_level = "trusted"\n')
    # A person would approve the hook in /hooks.
    return [*command[:2], "--dangerously-bypass-hook-trust", *command[2:]]


AGENTS = {"claude-code": claude_code, "codex": codex, "gemini-cli": gemini_cli}


def rule(action, word, message=None):
    message = message or f"The policy says {word}."
    return {"id": word, "when": f'"touch {word}.made" == args.command', "action": action, "message": message}


@pytest.fixture
def session(tmp_path):
    """Run a script through an agent: shell commands, or pairs of tool and arguments.

    Returns the files that were made, and the last request that the model got.
    """
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "agents run with only loopback"
    home, work = tmp_path / "home", tmp_path / "work"
    home.mkdir()
    work.mkdir()
    provider = Provider(Loop())
    env = {
        **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"), "dummy"),
        **dict.fromkeys(("DO_NOT_TRACK", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"), "1"),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), provider.url),
        "HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }

    def session(host, policy, script, edit=lambda command: command):
        requests = []

        def choose(request):
            shell = next((name for name in SHELLS if f'"name": "{name}"' in json.dumps(request.get("tools"))), None)
            if shell:
                requests.append(json.dumps({**request, "tools": None}))
            if not shell or not script:
                return Numbered([], said(format_of(provider.heads[-1].path), "").stop, "Done.", number=99)
            call = script.pop(0)
            return Numbered([(shell, {SHELLS[shell]: call}) if isinstance(call, str) else call], number=len(script))

        provider.choose = choose
        subprocess.run(["callgate", "init", "--host", host], cwd=work, env=env, check=True)
        if policy:
            (file,) = work.glob(".*/policy.yaml")
            put(file, policy)
        command = edit(AGENTS[host](home, provider.url))
        subprocess.run(command, cwd=work, env=env, stdin=subprocess.DEVNULL, timeout=240)
        return sorted(path.stem for path in work.rglob("*.made")), requests[-1]

    yield session
    provider.close()


@pytest.mark.parametrize("host", AGENTS)
def test_each_action_has_its_effect_and_results_reach_the_rules(session, tmp_path, host):
    rules = [rule(action, action) for action in ("reject", "ask", "stop")]
    rules.append(rule("reject", "show", message="Remembered <${rollout.memory.last}>."))
    policy = {"remember": {"last": {"tool": "*", "value": "result.text"}}, "rules": rules}
    names = "show", "reject", "ask", "fine", "stop", "later"
    made, told = session(host, policy, ["echo good", "echo bad; false", *(f"touch {name}.made" for name in names)])
    assert made == ["fine"]
    assert "Remembered <good>" in told
    assert "The policy says reject" in told
    assert "The policy says ask" in told
    # Codex cannot be told to end its turn, so each later call is denied.
    assert ("touch later" in told) == (host == "codex")
    assert len(residents(tmp_path)) == 1


@pytest.mark.parametrize("host", AGENTS)
def test_the_policy_that_init_writes_guards_work_and_itself(session, host):
    script = ["touch fine.made", "git reset --hard; touch reset.made", "touch own.made .claude/a .codex/a .gemini/a"]
    made, _ = session(host, None, script)
    assert made == ["fine"]


@pytest.mark.parametrize("host", AGENTS)
def test_a_broken_policy_blocks_the_call(session, host):
    made, told = session(host, {"rulez": []}, ["touch fine.made"])
    assert made == []
    assert "unknown key `rulez`" in told


@pytest.mark.parametrize(
    ("host", "write", "read"), [("claude-code", "Write", "Read"), ("gemini-cli", "write_file", "read_file")]
)
def test_file_tools_are_judged_and_their_results_find_their_calls(session, host, write, read):
    message = f"Wrote ${{rollout.succeeded.{write}}}, read <${{rollout.memory.text}}>"
    remember = {"text": {"tool": read, "value": "result.text"}}
    policy = {
        "extends": ["coding_agent"],
        "remember": remember,
        "rules": [rule("reject", "show", message) | {"tool": list(SHELLS)}],
    }
    script = [(write, {"file_path": name, "content": "text"}) for name in ("fine.made", ".codex/own.made")]
    script += [(read, {"file_path": "fine.made"}), "touch show.made"]
    made, told = session(host, policy, script, lambda line: [*line, write] if host == "claude-code" else line)
    assert (made, "Wrote 1, read <text>" in told) == (["fine"], True)


def test_a_codex_patch_is_judged(session):
    patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {}.made\n+text\n*** End Patch\nEOF"
    made, _ = session("codex", None, [patch.format("fine"), patch.format(".codex/own")])
    assert made == ["fine"]


def test_execute_leaves_the_hosts_own_permissions_in_force(session):
    made, told = session("claude-code", None, ["touch fine.made"], lambda command: [*command[:-1], "Read"])
    assert (made, "touch fine.made" in told) == ([], True)


def test_an_ask_that_claude_code_refuses_stops_counting(session):
    limit = {"id": "limit", "when": "rollout.calls.Bash >= 2", "action": "reject"}
    # The pause lets the refusal reach the transcript.
    made, _ = session(
        "claude-code", {"rules": [rule("ask", "ask"), limit]}, ["touch ask.made", "sleep 1", "touch b.made"]
    )
    assert made == ["b"]


def test_cd_does_not_move_the_policy(session):
    made, _ = session("claude-code", None, ["mkdir sub && cd sub", "touch fine.made"])
    assert made == ["fine"]


def test_claude_code_reaches_a_server_through_callgate_mcp(session, tmp_path):
    pytest.importorskip("fastmcp", minversion="4")
    put(
        tmp_path / "mcp.yaml",
        {"rules": [{"id": "no", "when": "args.name == 'no'", "action": "reject", "message": "Nay."}]},
    )
    arguments = ["mcp", "--policy", str(tmp_path / "mcp.yaml"), "--", sys.executable, str(SERVER)]
    servers = json.dumps({"mcpServers": {"s": {"command": "callgate", "args": arguments}}})
    script = [("mcp__s__make", {"name": name}) for name in ("yes", "no")]
    made, told = session("claude-code", None, script, lambda line: [*line, "mcp__s__make", "--mcp-config", servers])
    assert (made, "Nay." in told) == (["yes"], True)
