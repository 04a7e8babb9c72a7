"""Files whose text decides whether a call shows the model a secret."""

import os
import shutil
import subprocess

import pytest

import callgate

GATE = callgate.Gate({"extends": ["files"], "tools": {"bash": {"shell": "args.line"}, "read": {"paths": "args.path"}}})
CODING_AGENT = callgate.Gate("coding_agent")
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
KEY = "-----BEGIN PRIVATE KEY-----\nhush\n-----END PRIVATE KEY-----\n"
FILES = {
    ".env": "API_KEY=hush\r\nDB_URL=a(hush)|b\n",
    ".env.example": "API_KEY=\nEXAMPLE=1\n",
    ".gitignore": "# Secrets\n/.env\ndist/*\n/old/.env.local\n/api\n*.production\n!.env.production\n",
    "web/.env.production": "LIVE=hush\n",
    "dist/a.key": "BUILT hush\n",
    "tests/certs/server.key": "SIGN hush\n",
    "src/app.py": "KEY = TOKEN = EXAMPLE = main()\n",
    "web/api/.env.local": "TOKEN=hush\n",
    "infra/terraform.tfstate": '{"password": "hush"}\n',
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / ".git").mkdir()
    (folder / "settings").symlink_to("dist/a.key")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def printed_by(line, folder):
    run = subprocess.run(["bash", "-c", line], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return run.stdout


def is_refused(folder, tool, **args):
    decision = GATE.rollout(vars={"workspace": str(folder)}).decide_call(tool, args)
    assert (decision.rule, decision.error) in (("secret_file", None), (None, None))
    return decision.action != "execute"


@pytest.mark.parametrize(
    "line",
    [
        *("grep -r KEY .", "grep -rn KEY", "grep -r KEY src", "grep -r main .", "grep -r EXAMPLE .", "grep -r KEY *"),
        *("grep -r api_key .", "grep -ri api_key .", "grep -r TOKEN web", "cd web && grep -R TOKEN", "grep -r TOKEN *"),
        *("grep -r password .", "grep -rv main .", "grep -rl KEY .", "grep -rc KEY .", "grep -d recurse KEY ."),
        *(r"grep -r 'main\|KEY' .", "grep -r 'main|KEY' .", "grep -rE 'main|KEY' .", "grep -r 'a(' .", "grep -r '^DB'"),
        *("grep -rF 'A.I' .", "grep -r 'A.I' .", r"grep -r '\<DB_[[:upper:]]\+' .", r"grep -rE '(h)us\1' ."),
        *("grep -r -e KEY -e main .", "grep -reKEY .", "grep -r --regexp=main .", 'grep -r "$(echo KEY)" .'),
        *("grep -r KEY --include='*.py' .", "grep -r KEY --exclude='.env*' .", "grep -r KEY --exclude-dir='.?*' ."),
        *("grep -r TOKEN --exclude-dir=web .", "grep KEY .*", "grep main .*", "grep KEY *", "cat .*", "cat *"),
        *("head infra/*", "find . -type f -exec grep KEY {} +", "find . -type f | xargs grep TOKEN"),
        *("grep -r '**kwargs' .", r"grep -r 'x[\]' .", 'grep -r "def $(echo a)" .', "ls | xargs cat"),
        *("grep -rP '(?<=def )main' .", r"grep -roP 'KEY=\K.*' ."),
        *("ls -A | xargs cat", "cat */*", "cat src/*", "grep SIGN */*/*", "grep -r TOKEN */api/", "grep BUILT set*"),
        *("sed -n p infra/*", "sort infra/*", "wc -l infra/*", "grep -rw KEY .", "grep -rw API_KEY .", "grep -rx DB"),
        *("grep -rneKEY -emain .", "grep -r --exclude='*.js' --include='*.py' KEY .", "grep -r SIGN --exclude='test*'"),
        *("grep -r SIGN --exclude-dir=tests/", "grep -r SIGN --exclude-dir=tests/certs", "grep -r", "grep -rT KEY ."),
        *("grep -r KEY $(echo .)", 'cd "$(echo .)" && grep -r KEY .', 'grep -r KEY "$(echo .)"/src'),
        *("grep -rl KEY . | xargs cat", "grep -rl main . | xargs cat", "cat $(grep -rl KEY . | sort)"),
        *("grep -rl KEY . | xargs grep main", "grep -rl KEY . | xargs grep --exclude=.env KEY"),
        *("find . -type f | while read f; do grep KEY $f; done", "find . -type f -mtime -9 -exec grep KEY {} +"),
        *("find . -type f -not -name .env -exec grep KEY {} +", "find . -maxdepth 1 -type f -exec grep TOKEN {} +"),
        *("find . ! -path './web/*' -exec grep TOKEN {} +", "find . ! -path '*/api/*' -exec grep TOKEN {} +"),
        *("find . ! -path './api/*' -exec grep TOKEN {} +", "find . ! -name web -exec grep TOKEN {} +"),
        *("find web ! -path './web/*' -exec grep TOKEN {} +", "find web ! -path '*/web/*' -exec grep TOKEN {} +"),
        *("find web ! -path 'web/api/*' -exec grep TOKEN {} +", "find . ! -name 'web/*' -exec grep LIVE {} +"),
        "find . -name src -prune -o -type f -exec grep KEY {} +",
        *("find . -name '*.py' | xargs grep KEY", "find src -type f -exec cat {} +", "echo KEY | grep KEY"),
    ],
)
def test_a_search_is_refused_just_when_it_would_print_a_secret(project, line):
    assert is_refused(project, "bash", line=line) == ("hush" in printed_by(line, project))


@pytest.mark.parametrize(
    ("line", "refused"),
    [
        ("rg KEY", False),
        ("rg --hidden KEY", False),
        ("rg --hidden TOKEN", True),
        ("rg --hidden -g '!**/api/**' TOKEN", False),
        ("rg -uu KEY", True),
        ("rg -uu -t py KEY", False),
        ("rg --hidden --no-ignore -g '*.py' KEY", False),
        ("rg password", True),
        ("git log | rg password", False),
        ("rg --version", False),
        ("rg --color never password", True),
        ("rg -S Password", False),
        ("rg -d 1 password", False),
        ("rg LIVE", True),
        ("rg BUILT", False),
        ("rg BUILT dist", False),
        ("rg -g '*' KEY", True),
        ("rg -g '*.{py,key}' SIGN", True),
        ("rg -g 'tests/**' SIGN", True),
        ("rg -g 'src/**' SIGN", False),
        ("rg -g '!{dist,tests}' SIGN", False),
        ("rg --no-ignore -t sh KEY", True),
        ("rg --files | xargs grep SIGN", True),
    ],
)
def test_ripgrep_passes_over_hidden_and_ignored_files(project, line, refused):
    assert is_refused(project, "bash", line=line) == refused
    if shutil.which("rg") and "-t sh" not in line:  # Older versions leave `.env` out of that type.
        assert ("hush" in printed_by(line, project)) == refused


@pytest.mark.parametrize(
    ("tool", "args", "refused"),
    [
        ("Grep", {"pattern": "TOKEN"}, False),
        ("Grep", {"pattern": "TOKEN", "output_mode": "content"}, True),
        ("Grep", {"pattern": "token", "output_mode": "content"}, False),
        ("Grep", {"pattern": "token", "output_mode": "content", "-i": True}, True),
        ("Grep", {"pattern": "TOKEN", "output_mode": "content", "glob": "*.py *.js"}, False),
        ("Grep", {"pattern": "TOKEN", "output_mode": "content", "type": "py"}, False),
        ("Grep", {"pattern": "KEY", "output_mode": "content"}, False),
        ("Grep", {"pattern": "KEY", "output_mode": "content", "glob": "**/*"}, True),
        ("Grep", {"pattern": "SIGN", "output_mode": "content", "glob": "*.py,tests/**"}, True),
        ("Grep", {"pattern": "SIGN", "output_mode": "content", "glob": "*.{py,js}"}, False),
        ("Grep", {"pattern": "SIGN", "output_mode": "content", "glob": "", "path": "", "type": ""}, True),
        ("grep_search", {"pattern": "token"}, True),
        ("grep_search", {"pattern": "token", "names_only": True}, False),
        ("grep_search", {"pattern": "token", "include_pattern": "*.py"}, False),
        ("grep_search", {"pattern": "token", "dir_path": "src"}, False),
        ("grep_search", {"pattern": "KEY", "no_ignore": True}, True),
    ],
)
def test_a_hosts_own_search_is_judged_as_ripgrep_is(project, tool, args, refused):
    rollout = CODING_AGENT.rollout(vars={"workspace": str(project), "allowed_programs": ["ls"]})
    decision = rollout.decide_call(tool, args)
    assert (decision.rule, decision.error) == ("secret_file" if refused else None, None)


@pytest.mark.parametrize(
    "name",
    [
        *(".envs/.live/.web", "a.env.local", ".dev.vars", ".kube/config", ".docker/config.json", ".codex/auth.json"),
        *(".gemini/oauth_creds.json", ".ssh/old/work", ".netrc", "ssh_host_rsa_key", ".cargo/credentials.toml"),
        *("gh/hosts.yml", "application_default_credentials.json", "a.tfstate.1700.backup", "id_rsa", "a.p8"),
    ],
)
def test_a_search_finds_each_kind_of_secret_file(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("hush")
    assert is_refused(tmp_path, "bash", line="grep -r hush .")


@pytest.mark.parametrize(("size", "pattern", "refused"), [(2, "hush", True), (2, "main", False), (17, "main", True)])
def test_a_secret_file_that_is_too_large_to_read_is_taken_to_match(tmp_path, size, pattern, refused):
    (tmp_path / "terraform.tfstate").write_bytes(b" " * (size << 20) + b"hush")
    assert is_refused(tmp_path, "bash", line=f"grep -r {pattern} .") == refused


def test_links_that_loop_end_a_search(tmp_path):
    for name in "a", "b":
        (tmp_path / name).symlink_to(".")
    (tmp_path / ".env").symlink_to(".env")
    assert not is_refused(tmp_path, "bash", line="grep -R a .")


def test_a_search_on_another_machine_does_not_look_at_this_one(project):
    assert not is_refused(project, "bash", line=f"ssh web1 grep -r KEY {project}")


@pytest.mark.parametrize(
    ("name", "text", "refused"),
    [
        ("server.pem", CERTIFICATE, False),
        ("cert.pem", CERTIFICATE + KEY, True),
        ("jwt.key", "-----BEGIN PUBLIC KEY-----\nAAAA\n", False),
        ("master.key", "0123abcd", True),
        (".npmrc", "engine-strict=true\n//example.com/:_authToken=${NPM_TOKEN}\n", False),
        (".npmrc", "//example.com/:_authToken = hush\n", True),
        (".npmrc", "registry=https://me:hush@example.com/\n", True),
        (".npmrc", None, False),
    ],
)
def test_a_file_that_may_be_secret_is_judged_by_its_text(tmp_path, name, text, refused):
    if text is not None:
        (tmp_path / name).write_text(text)
    assert is_refused(tmp_path, "read", path=name) == is_refused(tmp_path, "bash", line=f"cat {name}") == refused


def test_a_pipe_with_a_secrets_name_is_never_opened(tmp_path):
    os.mkfifo(tmp_path / "server.pem")
    assert is_refused(tmp_path, "read", path="server.pem")
    assert not is_refused(tmp_path, "bash", line="grep -r a .")
