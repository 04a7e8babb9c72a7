# What the packs that read command lines share. They extend it, so that its rule comes before theirs.
vars:
  # A tool may keep its shell from call to call. So in a rollout, a line is judged both from `cwd` and from where the
  # earlier lines ended. Set this if each call gets a new shell.
  fresh_shell: false

rules:
  - id: shell_syntax
    when: call.command_error != ""
    action: reject
    message: "This command did not run, because it cannot be read: ${call.command_error}."
    tags: [shell_syntax]

tests:
  - &line {given: {tools: {bash: {shell: args.command}}}, tool: bash, each: {command: [echo "a"]}, expect: execute}
  - {<<: *line, each: {command: [echo "a, ls |]}, expect: reject, rule: shell_syntax}
