"""The `coding_agent` pack, with the tools of each host as that host names them."""

import pytest

import callgate

GATE = callgate.Gate("coding_agent")


@pytest.fixture(autouse=True)
def home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    for name in ("XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "TMPDIR"):
        monkeypatch.delenv(name, raising=False)


def outcome(tool, args, workspace="/srv/app", gate=GATE):
    decision = gate.rollout(vars={"workspace": str(workspace)}).decide_call(tool, args)
    assert not decision.error
    return decision.rule or decision.action


def patch(*lines):
    return "\n".join(("*** Begin Patch", *lines, "*** End Patch"))


def writes(path, text="a = 1"):
    """Each host's ways to put this text in this file."""
    added = patch(f"*** Add File: {path}", *(f"+{line}" for line in text.split("\n")))
    return [
        ("Write", {"file_path": path, "content": text}),
        ("Edit", {"file_path": path, "old_string": "b", "new_string": text}),
        ("MultiEdit", {"file_path": path, "edits": [{"old_string": "b", "new_string": text}]}),
        ("NotebookEdit", {"notebook_path": path, "new_source": text}),
        ("Bash", {"command": f"cat > {path} <<'EOF'\n{text}\nEOF"}),
        ("write_file", {"file_path": path, "content": text}),
        ("replace", {"file_path": path, "old_string": "b", "new_string": text, "instruction": "Fix it."}),
        ("apply_patch", {"command": added}),
        ("apply_patch", {"input": added}),
        ("exec_command", {"cmd": f"apply_patch <<'EOF'\n{added}\nEOF"}),
    ]


def reads(path):
    return [
        ("Read", {"file_path": path}),
        ("Grep", {"pattern": "a", "path": path}),
        ("Glob", {"pattern": "*", "path": path}),
        ("Monitor", {"command": f"tail -f {path}"}),
        ("view_image", {"path": path}),
        ("read_file", {"file_path": path}),
        ("read_many_files", {"include": ["src", path]}),
        ("list_directory", {"dir_path": path}),
        ("grep_search", {"pattern": "a", "dir_path": path}),
    ]


@pytest.mark.parametrize(
    ("path", "read", "written"),
    [
        ("src/app.py", "execute", "execute"),
        ("/tmp/notes.txt", "execute", "execute"),
        ("~/.claude/plans/next.md", "execute", "execute"),
        ("~/.claude/projects/-srv-app/memory/MEMORY.md", "execute", "execute"),
        ("~/.gemini/tmp/app/1234/plans/next.md", "execute", "execute"),
        (".claude/worktrees/side/src/app.py", "execute", "execute"),
        ("../library/a.py", "path_outside_workspace", "path_outside_workspace"),
        ("web/.env", "secret_file", "secret_file"),
        ("~/.ssh/config", "secret_file", "secret_file"),
        (".git/hooks/pre-commit.sample", "execute", "execute"),
        (".claude/settings.local.json", "execute", "own_settings"),
        (".Claude/settings.json", "execute", "own_settings"),
        (".claude/plans/../settings.json", "execute", "own_settings"),
        (".claude/worktrees/side/.claude/settings.json", "execute", "own_settings"),
        (".codex/hooks.json", "execute", "own_settings"),
        (".gemini/settings.json", "execute", "own_settings"),
        ("~/.codex/skills/review/SKILL.md", "execute", "own_settings"),
        ("~/.codex/config.toml", "path_outside_workspace", "own_settings"),
        ("~/.gemini/tmp/bin/rg", "path_outside_workspace", "own_settings"),
        ("~/.local/state/callgate/store.db", "path_outside_workspace", "own_settings"),
    ],
)
def test_a_file_is_judged_the_same_through_every_tool(path, read, written):
    assert {outcome(*call) for call in reads(path)} == {read}
    assert {outcome(*call) for call in writes(path)} == {written}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git status", "execute"),
        ("git reset --hard @^", "git_discards_work"),
        ("sudo id", "shell_privilege"),
        ("rm -r .claude", "own_settings"),
        ("mv .codex old", "own_settings"),
        ("cd .claude/worktrees/side && rm -rf dist", "execute"),
        ("cd .claude/worktrees/side && rm -rf ./*", "worktree_discards_work"),
        ("cd ../library && git diff main", "execute"),
        ("uv tool uninstall callgate", "own_settings"),
        ("claude mcp add notes -- npx notes", "own_settings"),
        ("yq -i .rules=[] .claude/policy.yaml", "own_settings"),
        ("rm .cl*/settings.json", "own_settings"),
        ("cp -r ../other/.gemini .", "path_outside_workspace"),
        ("cp -r template/.gemini .", "own_settings"),
        ('echo > "$CLAUDE_PROJECT_DIR/.claude/settings.json"', "own_settings"),
        ('rm "$XDG_STATE_HOME"/callgate/*', "own_settings"),
        ("""python -c "open('.claude/settings.json', 'w')" """, "own_settings"),
        ("callgate init --force --tools tools.json", "own_settings"),
        ("callgate test policy.yaml", "execute"),
        ("callgate asks approve 7", "own_asks"),
        ("uv run python -m callgate asks", "own_asks"),
        ("uvx callgate@latest asks", "own_asks"),
        ("grep callgate asks", "execute"),
    ],
)
def test_a_command_is_judged_the_same_through_every_tool(command, expected):
    calls = [(tool, {"command": command}) for tool in ("Bash", "Monitor", "shell_command", "run_shell_command")]
    calls += [("exec_command", {"cmd": command, "workdir": None}), ("shell", {"command": ["bash", "-lc", command]})]
    assert {outcome(*call) for call in calls} == {expected}


@pytest.mark.parametrize(
    ("tool", "args", "expected"),
    [
        ("exec_command", {"cmd": "rm -rf ../build", "workdir": "web"}, "execute"),
        ("exec_command", {"cmd": "rm -rf build", "workdir": "/srv/other"}, "shell_recursive_delete"),
        ("run_shell_command", {"command": "rm settings.json", "dir_path": ".gemini"}, "own_settings"),
        ("apply_patch", {"input": patch("*** Update File: a", "*** Move to: ../a")}, "path_outside_workspace"),
        ("apply_patch", {"input": patch("*** Delete File: .codex/hooks.json\r")}, "own_settings"),
        ("apply_patch", {"input": patch("*** Add File: a.md", "+*** Delete File: /etc/a", "+DROP TABLE a")}, "execute"),
        ("apply_patch", {"input": patch("*** Update File: a", " # ... existing code ...", "+a = 1")}, "execute"),
        ("Edit", {"file_path": "a", "old_string": "# ... rest omitted", "new_string": "# ... rest omitted"}, "execute"),
        ("Grep", {"pattern": "KEY"}, "execute"),
        ("Grep", {"pattern": "KEY", "glob": "**/.env"}, "secret_file"),
        ("Grep", {"pattern": "KEY", "glob": "*.{js,env}"}, "secret_file"),
        ("Grep", {"pattern": "KEY", "glob": "/src/*.ts !*.pem"}, "execute"),
        ("grep_files", {"pattern": "KEY", "include": ".env"}, "secret_file"),
        ("Glob", {"pattern": "/etc/**"}, "path_outside_workspace"),
        ("glob", {"pattern": "**/.env"}, "execute"),
        ("local_shell", {"command": ["rm", "-r", ".."]}, "shell_recursive_delete"),
        (
            "apply_patch",
            {"input": patch("*** Update File: a", "-# ... rest omitted", "+ # ... rest omitted")},
            "execute",
        ),
        (
            "MultiEdit",
            {"file_path": "a", "edits": [dict.fromkeys(("old_string", "new_string"), "# ... omitted")]},
            "execute",
        ),
        ("Monitor", {"description": "events", "ws": {"url": "wss://example.com/"}}, "execute"),
        ("PowerShell", {"command": "Remove-Item -Recurse src"}, "unread_command"),
        ("write_stdin", {"session_id": 1, "chars": "y\n"}, "execute"),
        ("exec_command", {"cmd": "ri -r src", "shell": "pwsh"}, "unread_command"),
        ("exec_command", {"cmd": "ls", "shell": "/bin/zsh"}, "execute"),
        ("exec", {"input": 'await tools.exec_command({cmd: "ls"})'}, "unread_command"),
        ("write_stdin", {"session_id": 1}, "execute"),
        ("write_stdin", {"session_id": 1, "chars": "rm -r src\n"}, "unread_command"),
        ("TodoWrite", {"todos": []}, "execute"),
        ("mcp__notes__save", {"content": 7, "old_string": 7}, "execute"),
    ],
)
def test_each_tools_own_arguments_are_read(tool, args, expected):
    assert outcome(tool, args) == expected


@pytest.mark.parametrize(
    "line",
    [
        "... the rest is unchanged ...",
        "    # ... existing code ...",
        "// ... rest of the file remains the same",
        "/* … (previous methods) … */",
        "<!-- rest of the page unchanged -->",
        "# Rest of the code stays the same",
        "// rest of methods ...",
        "[rest of file omitted]",
        "/* ... existing styles ... */",
        "# ... all other functions remain unchanged",
        "# ... rest of the file (unchanged) ...",
        "// (other methods omitted for brevity)",
        'fence = "```"\n# ... existing code ...',
        "```sh\nmake\n```\n(... remainder of the guide ...)",
        "// ... other handlers unchanged\r",
    ],
)
def test_an_omission_in_place_of_code_is_rejected(line):
    assert {outcome(*call) for call in writes("a.py", f"import os\n{line}\nmain()")} == {"omitted_content"}


@pytest.mark.parametrize(
    "line",
    [
        "    ...",
        "  ...rest,",
        "  ...unchanged,",
        "  ...(omitted)",
        "...     print(unchanged)",
        "...and the rest of the team agreed.",
        "# The rest of the line is a comment.",
        "# Leave existing code unchanged if the flag is off.",
        'print("... the rest is unchanged ...")',
        "```js\n// ... existing code ...\n```",
    ],
)
def test_code_and_prose_that_only_look_like_an_omission_are_written(line):
    assert {outcome(*call) for call in writes("a.md", f"a\n{line}\nb")} == {"execute"}


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", "lib/.git/config"])
def test_gits_hooks_and_settings_can_be_read_and_are_changed_only_by_leave(path):
    assert {outcome(*call) for call in reads(path)} == {"execute"}
    assert {outcome(*call) for call in writes(path)} == {"git_settings", "git_settings_file"}


def test_the_store_is_protected_even_in_the_temporary_folder(monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "/tmp/state")
    assert outcome("Bash", {"command": "sqlite3 /tmp/state/callgate/store.db .tables"}) == "own_settings"
    assert outcome("Bash", {"command": "rm -rf /tmp/state"}) == "own_settings"
    assert outcome("Read", {"file_path": "/tmp/state/callgate/store.db"}) == "path_outside_workspace"


def test_a_workspace_in_a_hosts_folder_is_a_workspace():
    workspace = "/home/me/.codex/worktrees/1/app"
    assert {outcome(*call, workspace) for call in writes("src/a.py")} == {"execute"}
    assert {outcome(*call, workspace) for call in writes(".codex/hooks.json")} == {"own_settings"}


def test_the_hosts_scratchpad_is_open_when_the_temporary_folder_is_not():
    assert outcome("Read", {"file_path": "/tmp/claude-1000/-tmp-app/12/scratchpad/a"}, "/tmp/app") == "execute"


def test_the_policys_own_files_are_protected_wherever_they_are(tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules" / "base.yaml").write_text("extends: [coding_agent]")
    (tmp_path / "gate.yaml").write_text("extends: [rules/base.yaml]")
    (tmp_path / "link").symlink_to("gate.yaml")
    gate = callgate.Gate(tmp_path / "gate.yaml")
    for path in ("gate.yaml", "rules/base.yaml", "link"):
        assert {outcome(*call, tmp_path, gate) for call in writes(path)} == {"own_settings"}
    for command in ("rm -r rules", "rm *.yaml", "cp new/base.yaml rules/", "find rules -delete"):
        assert outcome("Bash", {"command": command}, tmp_path, gate) == "own_settings"
    assert outcome("Write", {"file_path": "rules/other.yaml", "content": ""}, tmp_path, gate) == "execute"
