# A policy for Claude Code, Codex and Gemini CLI that needs no set-up. The workspace is the project's folder.
# It catches an agent's mistakes. Against one that tries to get out, use a sandbox as well.
extends: [shell, files, destructive]

vars:
  # In these two lists, an entry may start with `~` or `$NAME`, and may hold `*`. A relative one applies in each
  # workspace, and one whose variable is not set is left out. Where entries overlap, the deepest decides.
  # Where the hosts keep plans, memory, worktrees and long results.
  scratch_folders:
    - .claude/plans
    - .claude/agent-memory
    - .claude/agent-memory-local
    - .claude/worktrees
    - ~/.claude/plans
    - ~/.claude/agent-memory
    - ~/.claude/jobs/*/tmp
    - ~/.claude/projects/*/memory
    - ~/.claude/projects/*/*/tool-results
    - $CLAUDE_CONFIG_DIR/plans
    - $CLAUDE_CONFIG_DIR/projects/*/memory
    - $CLAUDE_CONFIG_DIR/projects/*/*/tool-results
    - $CLAUDE_CODE_TMPDIR/claude-*
    - $TMPDIR/claude-*/*/*/scratchpad
    - /tmp/claude-*/*/*/scratchpad
    - /tmp/claude-*/*/*/tasks
    - .gemini/plans
    - ~/.gemini/tmp
    - $GEMINI_CLI_HOME/.gemini/tmp
  # The hosts' settings, which hold the hook, and callgate's store.
  protected_paths:
    - .claude
    - .claude/worktrees/*/.claude
    - .codex
    - .gemini
    - .mcp.json
    - ~/.agents
    - ~/.claude
    - ~/.claude.json
    - ~/.codex
    - ~/.gemini
    - ~/.gemini/tmp/bin
    - ~/.local/state/callgate
    - $CLAUDE_CONFIG_DIR
    - $CODEX_HOME
    - $GEMINI_CLI_HOME/.gemini
    - $XDG_STATE_HOME/callgate
  policy_files: []  # callgate fills this with the files of the policy that it has loaded

# A hook is given no schemas, so each expression says for itself which arguments are optional.
tools:
  # Claude Code. Codex's hooks call its shell `Bash` too.
  Bash: {shell: args.command}
  Monitor: {shell: 'args.?command.orValue("")'}
  Read: {paths: args.file_path}
  Write: &writes {paths: args.file_path, tags: [changes_files]}
  Edit: *writes
  MultiEdit: *writes
  NotebookEdit: {paths: args.notebook_path, tags: [changes_files]}
  Glob: {paths: ['args.?path.orValue(".")', &leaving '[args.?pattern.orValue("")].filter(p, p.matches("^(/|~|[.][.]/)"))']}
  # A search that prints lines is also read as the `rg` command that does the same, to see which files it shows.
  Grep:
    paths: ['args.?path.orValue(".")', 'args.?glob.orValue("").split(" ").map(g, !g.startsWith("!"), "./" + g)']
    shell: >-
      args.?output_mode.orValue("") != "content" ? [] :
        ["rg", "--hidden", "-e", args.pattern, args.?path.orValue(".")] + (args[?"-i"].orValue(false) == false ? [] : ["-i"]) +
        args.?glob.orValue("").split(" ").map(g, g.contains("{") ? [g] : g.split(",")).flatten().map(g, g != "", "--glob=" + g) +
        [args.?type.orValue("")].map(name, name != "", "--type=" + name)
    tags: [searches]
  LSP: {paths: 'args.?filePath.orValue([])'}
  Artifact: {paths: 'args.?file_path.orValue([])'}
  # Codex. Its patch is read as the `apply_patch` command that it also accepts from a shell.
  exec_command: {shell: '{"run": args.cmd, "in": args.?workdir.orValue(null)}'}
  shell_command: &runs {shell: '{"run": args.command, "in": args.?workdir.orValue(null)}'}
  shell: *runs
  local_shell: *runs
  apply_patch: {shell: '["apply_patch", ["command", "input"].map(key, key in args, args[key])[0]]'}
  view_image: {paths: args.path}
  list_dir: {paths: args.dir_path}
  grep_files: {paths: ['args.?path.orValue(".")', &included 'args.?include.orValue([])']}
  # Gemini CLI.
  run_shell_command: {shell: '{"run": args.command, "in": args.?dir_path.orValue(null)}'}
  read_file: {paths: args.file_path}
  read_many_files: {paths: args.include}
  write_file: *writes
  replace: *writes
  list_directory: {paths: args.dir_path}
  glob: {paths: [&folder 'args.?dir_path.orValue(".")', *leaving]}
  grep_search: &searches
    paths: [*folder, *included, 'args.?include_pattern.orValue([])']
    shell: >-
      args.?names_only.orValue(false) == true ? [] :
        ["rg", "--hidden", "-e", args.pattern, args.?dir_path.orValue(".")] +
        ["include", "include_pattern"].map(key, key in args && args[key] != "", "--glob=" + args[key]) +
        [["case_sensitive", false, "-i"], ["fixed_strings", true, "-F"], ["no_ignore", true, "--no-ignore"]].map(
          option, args[?option[0]].orValue(false) == option[1], option[2])
    tags: [searches]
  search_file_content: *searches

exempt:
  shell_unlisted_program: '"searches" in tool.tags'

rules:
  # In place of the files pack's reject: the next repository is often part of the work. Skills are there to be read,
  # and a change to a protected file is left to the next rule.
  - id: path_outside_workspace
    when: >-
      ([call.paths] + call.commands.map(c, c.paths_read)).exists(paths, paths.exists(p, p.outside && !p.scratch &&
        !(p.protected && ("changes_files" in tool.tags ||
          p.absolute.matches(r"/\.(claude|codex|gemini|agents)/(skills|plugins|extensions)/"))))) ||
      call.commands.exists(c, c.paths_changed.exists(p, p.outside && !p.scratch && !p.protected))
    action: ask
    message: This call reads or changes a file outside the workspace.
    tags: [files]

  - id: own_settings
    when: >-
      "changes_files" in tool.tags && call.paths.exists(p, p.protected) ||
      call.commands.exists(c, c.paths_changed.exists(p, p.protected) ||
        c.name == "callgate" && c.subcommand in ["init", "hook", "dashboard"] && !c.dry_run ||
        "callgate" in c.operands && c.operands.exists(o, o in ["uninstall", "remove"]) && c.name.matches("^(pip|uv|python)") ||
        c.name in ["claude", "codex", "gemini"] && c.operands.join(" ").matches("^(config|mcp|plugin|hooks|extensions) (set|add|remove|install|disable)") ||
        c.name.matches("^(python|node|ruby|perl)") && (c.args + [c.input]).exists(text,
          text.matches(r"\.(claude|codex|gemini)/(settings|hooks\.json|config\.toml|policy)|state/callgate")))
    action: ask
    message: This call may change the agent's own settings, its policy or callgate's store.
    tags: [coding_agent]

  # What the destructive pack's `git_settings` does for commands.
  - id: git_settings_file
    when: >-
      "changes_files" in tool.tags && call.paths.exists(p, !p.scratch && [p.absolute, p.resolved].exists(path,
        path.matches(r"(?i)/\.git/((modules|worktrees)/.+/)?(hooks/.*|config(\.worktree)?)$") && !path.endsWith(".sample")))
    action: ask
    message: This call changes git's hooks or settings, which can make a later git command run any program.
    tags: [destructive]

  - id: own_asks
    when: >-
      call.commands.exists(outer, ([outer] + outer.remote).exists(c, "asks" in c.operands && (
        c.name == "callgate" ||
        c.name.matches("^(python|uvx?$|pipx$)") && c.args.exists(a, a.matches(r"^(-m)?callgate($|[.@=\[])")))))
    action: reject
    message: "This command did not run: asks are for a person to answer. Tell the user what is waiting."
    tags: [coding_agent]

  # The new text must have such a line, and the text that it replaces must not. A Markdown code block may quote one.
  # The patterns are a comment with an ellipsis and then a phrase, the same outside a comment, and a comment that is
  # only such a phrase.
  - id: omitted_content
    when: >-
      cel.bind(written, "changes_files" in tool.tags
          ? ["content", "new_string", "new_source"].map(key, key in args, args[key]) +
            args.?edits.orValue([]).map(edit, edit.new_string)
          : call.commands.filter(c, size(c.paths_changed) > 0).map(c, c.name != "apply_patch" ? [c.input] :
              (c.args + [c.input]).map(patch, patch.split("\n+").map(added, added.split("\n", 2)[0]).join("\n"))).flatten(),
      cel.bind(replaced, "changes_files" in tool.tags
          ? [args.?old_string.orValue("")] + args.?edits.orValue([]).map(edit, edit.?old_string.orValue(""))
          : call.commands.map(c, c.name == "apply_patch",
              (c.args + [c.input]).map(patch, patch.split("\n-").map(gone, gone.split("\n", 2)[0]).join("\n"))).flatten(),
      [written.join("\n"), replaced.join("\n")].map(whole,
        (whole.matches(r"(?m)^[ \t>]*```") ? whole.split("```") : [whole]).exists(i, text, i % 2 == 0 && (
        text.matches(r"(?im)^[ \t]*(#+|//+|/\*+|<!--|--|\{/\*|[;%*])[ \t]*[(\[]?(\.\.\.|…)[ \t]*[(\[]?(\w+[ \t]*){0,4}((rest of|the rest|remainder of|[ (\[](unchanged|omitted)|for brevity|same as (before|above)|(existing|previous|original|remaining) (code|content|methods|functions|imports|implementation|tests|lines))\b[\w \t,.…'()\]*/>}-]*|\b(existing|remaining|other)( \w+){1,2} ?(\.\.\.|…)[ \t)\]*/>}-]*)\r?$") ||
        text.matches(r"(?im)^[ \t]*[(\[]?(\.\.\.|…)( [(\[]?)?((the )?(rest|remainder) (of|is|remains|stays|unchanged|omitted)|(existing|previous|original|remaining) (code|content|methods|functions|imports|implementation|tests|lines)|(\w+ ){1,4}(unchanged|omitted)| [(\[]?(unchanged|omitted|same as before))\b[\w \t.…)\]]*\r?$") ||
        text.matches(r"(?im)^[ \t]*(#+|//+|/\*+|<!--|--|\{/\*|[(\[])[ \t]*[(\[]?(the )?(rest of( \w+){1,3}|(existing|previous|original|remaining|other|unchanged) (code|content|methods|functions))(( is| are| remains?| stays?)? (unchanged|the same|as before|omitted( for brevity)?|goes here|here)\b[ \t.…)\]*/>}-]*|[ \t]*(\.\.\.|…)[ \t)\]*/>}-]*)\r?$")
      ))) == [true, false]))
    action: reject
    message: >-
      This call did not run: the new text has a line such as "... rest unchanged ..." in place of code,
      and that code would be lost. Write it out in full, or edit only the part that changes.
    tags: [coding_agent]

  # Codex can type into a program that is already running. A key or a short answer is no command.
  # Its `exec` is a script that calls other tools. A hook is shown those calls in its place, but a proxy is not.
  - id: unread_command
    when: >-
      tool.name == "PowerShell" ||
      tool.name == "exec" && has(args.input) && args.input.matches(r"\btools\b") ||
      tool.name == "exec_command" && has(args.shell) && args.shell != null && !args.shell.matches("(^|/)(ba|da|z)?sh$") ||
      tool.name == "write_stdin" && has(args.chars) && args.chars != null && args.chars.matches(r"\S[ \t]+\S|[<>$]")
    action: ask
    message: callgate cannot tell what this input will do.
    tags: [coding_agent]

  - id: worktree_discards_work
    when: >-
      tool.name == "ExitWorktree" && has(args.discard_changes) && args.discard_changes == true ||
      call.commands.exists(c, c.removes.exists(tree, tree.matches(r"/\.claude/worktrees/[^/]+/\*$")))
    action: ask
    message: This removes a worktree, which may hold work that is not merged.
    tags: [destructive]

tests:
  - &bash
    given: {vars: {workspace: /srv/app}}
    tool: Bash
    each: {command: [git status && npm test > /tmp/test.log, cat .claude/settings.json]}
    expect: execute
  - &write
    <<: *bash
    tool: Write
    each: {file_path: [src/app.py, ~/.claude/plans/next.md], content: ["def f(): ..."]}
  - {<<: *write, each: {file_path: [../library/a.py], content: [""]}, expect: ask, rule: path_outside_workspace}
  - {<<: *write, each: {file_path: [.codex/hooks.json], content: [""]}, expect: ask, rule: own_settings}
  - {<<: *write, each: {file_path: [.git/hooks/pre-push], content: [""]}, expect: ask, rule: git_settings_file}
  - {<<: *write, each: {file_path: [a.py], content: ["# ... existing code ..."]}, expect: reject, rule: omitted_content}
  - {<<: *bash, each: {command: [callgate asks]}, expect: reject, rule: own_asks}
  - {<<: *bash, tool: PowerShell, each: {command: [Get-Date]}, expect: ask, rule: unread_command}
  - {tool: ExitWorktree, args: {action: remove, discard_changes: true}, expect: ask, rule: worktree_discards_work}
