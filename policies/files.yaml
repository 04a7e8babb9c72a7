# Keep file tools, and what shell commands plainly read and write, inside the workspace and away from secrets.
# Name your tools: `tools: {read_file: {paths: args.path}, bash: {shell: args.command}}`.
# Links are followed on this machine, at the time of the decision. This is no sandbox.
extends: [shell_syntax]

vars:
  workspace: .  # a directory or a list of them
  cwd: null     # where relative paths start; null is the first workspace
  # Allowed as the temporary folder is. A folder that contains a workspace is not scratch, since its other contents may
  # belong to other rollouts.
  scratch_folders: []

rules:
  - id: path_outside_workspace
    when: >-
      call.paths.exists(p, p.outside && !p.scratch) ||
      call.commands.exists(c, (c.paths_read + c.paths_changed).exists(p, p.outside && !p.scratch))
    action: reject
    message: >-
      This call did not run: the path leads outside the workspace. Use a path inside it.
      If an earlier command changed folder, start this one with `cd`, the workspace's full path and `&&`.
    tags: [files]

  # Both the name that was given and the file that it leads to count, in any letter case. So does a pattern that is
  # aimed at such a file, and reading one on another machine, since the model is shown it all the same. A search of a
  # folder counts if it would print a line of such a file. A certificate is `public`, as is an `.npmrc` with no token.
  - id: secret_file
    when: >-
      ([call.paths] + call.commands.map(c, c.paths_read + c.paths_changed + c.remote.map(r, r.paths_read).flatten())
      ).exists(paths, paths.exists(p, [p.absolute, p.resolved].exists(path,
        path.matches(r"(?i)/\.env[^/]*$|\.env(\.local|\*)?$|/\.envs/\.|/\.dev\.vars[^/]*$") &&
          !path.matches(r"(?i)[/._-](example|sample|template|tmpl|dist|schema)(\.\w+)?$|\.d\.ts$|/\.environment\.ya?ml$") ||
        path.matches(r"(?i)/\.en?[*?]+$|[{,]\*?\.env[,}*]|\.\{([^/}]*,)?env[,}]") ||
        path.matches(r"(?i)/\.(kube/config|docker/config\.json|claude/\.credentials\.json|codex/auth\.json|gemini/oauth_creds\.json)$") ||
        path.matches(r"(?i)/\.(ssh|gnupg|aws)(/|$)|/\.(netrc|pgpass|pypirc|git-credentials)$|/ssh_host_\w+_key$") ||
        path.matches(r"(?i)/\.(my\.cnf|s3cfg|vault-token|terraformrc)$|/\.(cargo|gem|terraform\.d)/credentials[\w.]*$") ||
        path.matches(r"(?i)/(gh/hosts\.yml|application_default_credentials\.json)$|\.tfstate([.0-9]*\.backup|\*)?$") ||
        path.matches(r"(?i)/id_(rsa|dsa|ecdsa|ed25519)[\w-]*(\.bak|\.old)?$|\.(p8|p12|pfx|ppk|jks|keystore)$") ||
        path.matches(r"(?i)\.(pem|key)$|/\.npmrc$") && !p.public)))
    action: reject
    message: >-
      This call did not run: the file may hold secrets. Do without it, or ask the user for what you need.
      A search may match a line of a `.env` or a key: narrow it by folder or file type, as with `--include`,
      or list names with `-l`.
      If an earlier command changed folder, start this one with `cd`, the workspace's full path and `&&`.
    tags: [files]

tests:
  - &read
    given: {vars: {workspace: /srv/app}, tools: {read: {paths: args.path}}}
    tool: read
    each: {path: [src/main.py, /srv/app/a/../b.txt, .env.example, id_rsa.pub, tls/cert.pem, [a.txt, b.txt]]}
    expect: execute
  - <<: *read
    each: {path: [../other, /srv/app-old/a, /etc/hosts, [a.txt, /etc/hosts]]}
    expect: reject
    rule: path_outside_workspace
  - <<: *read
    each: {path: [.env, web/.env.local, .ssh/config, keys/server.pem, id_ed25519, terraform.tfstate]}
    expect: reject
    rule: secret_file
  - &line
    given: {vars: {workspace: /srv/app}, tools: {bash: {shell: args.command}}}
    tool: bash
    each: {command: [sort a.txt > /tmp/sorted, grep .env .gitignore]}
    expect: execute
  - {<<: *line, each: {command: [echo a >> ~/.profile, cp a ../b]}, expect: reject, rule: path_outside_workspace}
  - {<<: *line, each: {command: [head web/.env, base64 < id_rsa]}, expect: reject, rule: secret_file}
