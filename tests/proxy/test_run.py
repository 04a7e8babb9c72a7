"""The commands `callgate run` and `callgate proxy`, and how agents are pointed at the proxy."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from callgate.cli import main
from callgate.proxy.agents import Ungated, point_at_proxy
from tests.proxy.harness import PATIENCE, Provider, Raw, body_of
from tests.proxy.turns import CHAT, NO_RM, calling, chat, rules

AGENT = Path(__file__).parents[2] / "examples" / "proxy_agent.py"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def launch(tmp_path, provider):
    processes = []
    (tmp_path / "policy.json").write_text(json.dumps(rules(NO_RM)))

    def launch(command, *arguments, **variables):
        options = ["--upstream", provider.url, "--policy", tmp_path / "policy.json", "--store", tmp_path / "store.db"]
        line = [sys.executable, "-m", "callgate", command, *options, *arguments]
        processes.append(subprocess.Popen(line, env=os.environ | variables, start_new_session=True, **PIPES))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.communicate()


def pointed(home, *command, upstream=None, **variables):
    return point_at_proxy(list(command), {"HOME": str(home), **variables}, upstream, lambda url: f"via {url}", home)


def put(path, text):
    path.parent.mkdir()
    path.write_text(text)


def test_run_gates_a_command_and_sums_it_up(launch, provider):
    def cheap(turn):
        return body_of(turn.body("openai-chat") | {"usage": {}})

    provider.script = [cheap(calling("rm secret", "ls"))]
    out, err = launch("run", "--id", "mine", sys.executable, AGENT).communicate(timeout=PATIENCE)
    assert out == "  the agent runs: ls\n"
    assert err == "callgate: 1 call let through, 1 refused (no_rm), in rollout mine.\n"


@pytest.mark.parametrize(("trap", "status"), [("trap 'exit 7' TERM;", 7), ("", 128 + signal.SIGTERM)])
def test_run_leaves_signals_and_the_exit_status_to_the_command(trap, status, launch):
    process = launch("run", "--", "sh", "-c", f"{trap} echo ready; while :; do sleep 0.05; done")
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert process.wait(PATIENCE) == status
    assert "nothing was gated" in process.stderr.read()


def test_run_says_when_there_is_no_such_command(launch):
    process = launch("run", "--", "./no-such-agent")
    assert process.wait(PATIENCE) == 127 and "no-such-agent" in process.stderr.read()


def test_the_proxy_exports_spans_and_metrics_and_prints_no_secret(launch, provider, loop):
    collector = Provider(loop)
    collector.choose = lambda _: Raw([])
    process = launch("proxy", "--port", "0", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    url = process.stdout.readline().split()[3]
    assert url.startswith("http://127.0.0.1:")
    provider.script = [calling("rm hunter2")]
    headers = {"Authorization": "Bearer hunter2", "traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    assert "callgate_refused" in httpx.post(f"{url}{CHAT}?key=hunter2", json=chat(), headers=headers).text
    process.terminate()
    assert process.communicate(timeout=PATIENCE) == ("", "") and process.returncode == 0
    collector.close()
    exported = dict(zip((head.path for head in collector.heads), collector.bodies, strict=True))
    assert b"no_rm" in exported["/v1/metrics"] and b"\xab" * 16 in exported["/v1/traces"]
    assert b"hunter2" not in b"".join(exported.values())


@pytest.mark.parametrize("upstream", ["localhost:8000", "http://me:hunter2@localhost", "http://localhost?k=hunter2"])
def test_an_upstream_that_is_no_plain_url_is_refused_without_quoting_it(upstream, capsys):
    assert main(["proxy", "--upstream", upstream]) == 2
    error = capsys.readouterr().err
    assert "--upstream" in error and "hunter2" not in error


def test_each_provider_is_reached_where_the_command_would_have_gone(tmp_path):
    _, env = pointed(tmp_path, "agent", OPENAI_API_BASE="http://a/v4", OLLAMA_HOST="b", http_proxy="http://c")
    assert env["OPENAI_BASE_URL"] == env["OPENAI_API_BASE"] == "via http://a/v4"
    assert env["ANTHROPIC_BASE_URL"] == "via https://api.anthropic.com"
    assert (env["OLLAMA_HOST"], env["NO_PROXY"]) == ("via http://b:11434", "127.0.0.1")


@pytest.mark.parametrize("upstream", ["http://a", "http://a/", "http://a/v1"])
def test_one_upstream_stands_for_every_provider(upstream, tmp_path):
    _, env = pointed(tmp_path, "agent", upstream=upstream, OPENAI_BASE_URL="http://b")
    assert (env["OPENAI_BASE_URL"], env["ANTHROPIC_BASE_URL"]) == ("via http://a/v1", "via http://a")


def test_the_command_is_not_told_where_the_store_is(tmp_path):
    _, env = pointed(tmp_path, "agent", CALLGATE_STORE="postgresql://gate:hunter2@db/gate")
    assert "hunter2" not in str(env)


def test_claude_codes_own_settings_are_kept_and_point_at_the_proxy(tmp_path):
    put(tmp_path / ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "http://a"}}')
    (_, option, settings, prompt), _ = pointed(tmp_path, "/bin/claude", '--settings={"model": "m"}', "Go.")
    assert (option, prompt) == ("--settings", "Go.")
    assert json.loads(Path(settings).read_text()) == {"model": "m", "env": {"ANTHROPIC_BASE_URL": "via http://a"}}


def test_codex_is_pointed_by_the_provider_that_it_would_use(tmp_path):
    put(tmp_path / ".codex/config.toml", '[model_providers.own]\nbase_url = "http://a/v1"')
    command, _ = pointed(tmp_path, "npx", "-y", "@openai/codex@latest", "exec", "-c", "model_provider=own")
    assert command[3:] == ["-c", "model_provider=own", "-c", 'model_providers.own.base_url="via http://a/v1"', "exec"]
    (tmp_path / ".codex/auth.json").write_text('{"tokens": {"access_token": "dummy"}}')
    assert pointed(tmp_path, "codex")[0][2] == 'openai_base_url="via https://chatgpt.com/backend-api/codex"'


@pytest.mark.parametrize(
    "launcher",
    [
        *("timeout -s HUP 10m", "nice -n 5 npx -y", "pnpm dlx", "env A=1 nohup", "timeout 9 env A=1", "stdbuf -o L"),
        *("env -u A -C /tmp", "npx -p @openai/codex", "time -o claude.txt", "ionice -c 3"),
    ],
)
def test_an_agent_is_known_behind_a_launcher(launcher, tmp_path):
    command, _ = pointed(tmp_path, *launcher.split(), "codex", "exec")
    assert command[-4:] == ["codex", "-c", 'openai_base_url="via https://api.openai.com/v1"', "exec"]
    assert pointed(tmp_path, *launcher.split(), "python", "codex.py")[0][-2:] == ["python", "codex.py"]


@pytest.mark.parametrize(
    ("launcher", "upstream"),
    [
        ("env OPENAI_BASE_URL=http://a/v1 A=b=c", "http://a/v1"),
        ("timeout 60 env OPENAI_BASE_URL=http://a/v1 nice", "http://a/v1"),
        ("env A=1 env -u B OPENAI_BASE_URL=http://a/v1", "http://a/v1"),
        ("env -u OPENAI_BASE_URL", "https://api.openai.com/v1"),
        ("nice env --unset=OPENAI_BASE_URL --", "https://api.openai.com/v1"),
        ("env -i", "https://api.openai.com/v1"),
        ("env", "http://b/v1"),
    ],
)
def test_what_env_does_to_a_base_url_names_the_upstream_and_is_no_way_around(launcher, upstream, tmp_path):
    words = [*launcher.split(), "printenv", "OPENAI_BASE_URL"]
    command, env = pointed(tmp_path, *words, OPENAI_BASE_URL="http://b/v1", PATH=os.environ["PATH"])
    assert subprocess.run(command, env=env, **PIPES).stdout == f"via {upstream}\n"


@pytest.mark.parametrize(
    ("command", "variables"),
    [
        (["claude"], {"CLAUDE_CODE_USE_BEDROCK": "1"}),
        (["nice", "env", "CLAUDE_CODE_USE_BEDROCK=1", "claude"], {}),
        (["env", "-S", "A=1 codex"], {}),
        (["codex", "--oss"], {}),
        (["codex", "-c", "model_provider=ollama"], {}),
        (["gemini"], {"GOOGLE_GENAI_USE_GCA": "true"}),
        (["gemini"], {"GOOGLE_GENAI_USE_VERTEXAI": "true"}),
    ],
)
def test_an_agent_that_would_go_around_the_proxy_is_not_started(command, variables, tmp_path):
    with pytest.raises(Ungated, match="the proxy"):
        pointed(tmp_path, *command, **variables)


def test_run_leaves_the_terminal_to_the_command_and_an_interrupt_reaches_it_once(provider, tmp_path):
    script = "import os, signal as s, sys; n = []; s.signal(2, lambda *_: n.append(os.write(1, b'caught')));"
    command = [sys.executable, "-c", script + "os.write(1, b'ready'); os.read(0, 1); sys.exit(10 + len(n))"]
    options = ["--upstream", provider.url, "--store", tmp_path / "store.db"]
    terminal, other_end = os.openpty()
    login = [sys.executable, "-c", "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"]
    process = subprocess.Popen([*login, sys.executable, "-m", "callgate", "run", *options, *command], stdin=other_end)
    os.close(other_end)
    for awaited, keys in ((b"ready", b"\x03"), (b"caught", b"\n"), (b"nothing was gated", b"")):
        shown = b""
        while awaited not in shown:
            shown += os.read(terminal, 999)
        os.write(terminal, keys)
    assert process.wait(PATIENCE) == 11
    os.close(terminal)
