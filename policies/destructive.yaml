# Ask before a command discards work, or deletes or publishes through a client of any kind, here or under `ssh`,
# `docker exec` and `kubectl exec`. Name your tool: `tools: {bash: {shell: args.command}}`.
# It goes by the words of a command and not by its vendor, so it knows clients that it has never heard of.
extends: [shell_syntax]

# Setting a var replaces its whole list, so use `exempt` to let one command through.
vars:
  # Of these two lists, the first word that a command holds says what it does: `get delete-job` only reads.
  destructive_words: [
    delete, del, rdelete, remove, rm, rmi, rmr, rmdir, rb, erase, destroy, drop, dropdb, dropuser, truncate, purge,
    prune, wipe, flush, flushall, flushdb, clear, expire, forget, nuke, teardown, terminate, kill, uninstall, undeploy,
    unpublish, yank, deregister, unregister, unsubscribe, revoke, disable, deactivate, decommission, drain, detach,
    unset, cancel, reset, rollback, restore, rotate, roll, shutdown, reboot, poweroff,
    abort, deallocate, disassociate, evict, retire, suspend, seal, refund,
    deletion, discard, downgrade, undo, revert, expunge, untag, unbind, unassign, disconnect, invalidate,
    userdel, groupdel, lvremove, vgremove, pvremove,
    --delete, --del, --remove, --destroy, --drop, --truncate, --purge, --prune, --wipe, --flush, --reset, --loss,
  ]
  reading_words: [
    get, list, ls, describe, show, inspect, status, info, help, can, diff, explain, create, add, install, i, up,
    makemigrations,
    --list, --describe,
  ]
  publishing_words: [publish, deploy]
  # Words and flags that do harm only in these programs. An entry of several needs them all.
  destructive_uses:
    "*": [
      migrate down, migration down, migration redo, migrate redo, migrate zero, schema load, database update 0,
      push --force, instances stop, vm stop, repo archive, close account, state push, schema clean, swarm leave,
    ]
    ansible: [state=absent]
    apt-get: [remove, purge]
    artisan: [fresh, refresh]
    aws: [update secret, put secret, stop instances, stop db, s3 mv, release address]
    borg: [compact, recreate]
    cryptsetup: [format]
    crontab: [-r, "-"]
    dbmate: [down]
    dbt: [--full-refresh]
    deck: [sync]
    docker: &volumes [down -v, down --volumes, up -V, up --renew-anon-volumes]
    docker-compose: *volumes
    flyway: [clean]
    gh: [edit --visibility]
    goose: [down, redo]
    gsutil: [rsync -d]
    haproxy: [-s]
    hg: [update -C, update --clean, strip]
    iptables: [-F, -X]
    jj: [abandon]
    kubectl: [cordon, taint, replace --force, apply --force, scale --replicas=0, scale --replicas 0]
    make: [destroy, drop, nuke, wipe]
    mc: [mirror --overwrite]
    mix: [ecto.drop, ecto.reset, ecto.rollback]
    nginx: [stop, quit]
    nomad: [stop]
    podman: *volumes
    pulumi: [down, up --yes, up -y]
    rclone: [sync, move, moveto, deletefile, rmdirs, cleanup, dedupe]
    redis-cli: [unlink]
    service: [stop]
    ssh-keygen: [-R]
    systemctl: [stop, mask]
    terraform: &applies [apply, -destroy, -auto-approve, taint, force unlock]
    terragrunt: *applies
    tofu: *applies
  publishing_uses:
    # Each operand of a task runner is a task, so one that only builds excuses none after it.
    make: &tasks [deploy, publish]
    gradle: *tasks
    gradlew: *tasks
    mvn: &goals [deploy, release perform]
    mvnw: *goals
    aws: [update function code]
    buildah: [push]
    cargo: [release --execute]
    crane: [push]
    docker: [push, --push]
    gem: [push]
    gh: [release create, release upload, pr merge]
    goreleaser: [release]
    helm: [push]
    hf: [upload]
    nuget: [push]
    dotnet: [nuget push]
    podman: [push]
    railway: [up]
    semantic-release: [release]
    supabase: [db push]
    twine: [upload]
    vercel: [--prod]
  # Their operands are text, local files or the names of tests, whatever those spell.
  plain_programs: [
    "", "[", "[[", ack, ag, alias, apply_patch, awk, bat, cat, cd, chmod, clear, command, cp, curl, cut, declare, diff,
    echo, egrep, export, fd, fgrep, file, find, git, grep, head, jq, kill, less, ln, local, ls, man, mkdir, mv, nl,
    pgrep, pkill, printf, pushd, pydoc, read, reset, rg, rm, rmdir, sed, sort, stat, tail, tar, tee, test, touch, tr,
    du, tree, truncate, type, unset, wc, wget, which, xargs, yq, zip,
    basename, cloc, code, deactivate, dirname, journalctl, readlink, realpath, tput,
    autoflake, flake8, gofmt, isort, kill-port, ts-prune,
    black, eslint, prettier, shellcheck, tsc, jest, mocha, mypy, node, nox, perl, phpunit, pylint, pytest, rspec, ruby, ruff, tox, vitest,
  ]
  # First operands after which no word matters. What a package manager removes, the next install puts back.
  plain_starts:
    "*": [test, build, lint, bench, generate, g, run test, run lint]
    alembic: [revision]
    go: [doc]
    helm: [template]
    npm: &packages [remove, rm, uninstall, prune, cache, store, pip, tool, view, search]
    bun: *packages
    bundle: *packages
    cargo: [remove, rm, uninstall, clippy, nextest]
    composer: *packages
    conda: [remove, uninstall, deactivate]
    pdm: *packages
    pip: *packages
    pip3: *packages
    pipenv: *packages
    pnpm: *packages
    poetry: *packages
    uv: *packages
    yarn: *packages
    console: [cache:clear]
    dart: [pub remove]
    docker: [logs, compose logs, compose build, buildx build]
    dotnet: [restore, publish, remove, tool restore]
    flutter: [pub remove]
    gh: [
      search, pr view, pr checkout, pr checks, pr comment, pr edit, issue view, issue comment, issue edit, workflow view,
    ]
    kubectl: [logs]
    nuget: [restore]
    nx: [reset]
    php: [
      artisan cache:clear, artisan config:clear, artisan route:clear, artisan view:clear, artisan optimize:clear,
      artisan make:migration, artisan vendor:publish, artisan test,
    ]
    terraform: [plan]

# In each rule, `c` is a command that runs here or elsewhere.
rules:
  - id: git_discards_work
    when: >-
      call.commands.exists(outer, ([outer] + outer.remote).exists(c, c.name == "git" && !c.dry_run && (
        c.subcommand in ["checkout", "restore"] && size(c.paths_changed) > 0 ||
        c.subcommand in ["checkout", "restore"] && c.flags.exists(f, f.matches("^(-p|--pat.*|--ours|--theirs)$")) &&
          !c.flags.exists(f, f in ["-S", "--staged"]) ||
        c.subcommand in ["checkout", "switch", "checkout-index", "rm", "worktree", "submodule"] &&
          c.flags.exists(f, f.matches("^(-f|--fo?r?c?e?|--disc.*)$")) && !("--cached" in c.flags || "add" in c.operands) ||
        c.subcommand == "reset" && c.flags.exists(f, f.matches("^--(ha?r?d?|mer?g?e?)$")) ||
        c.subcommand == "read-tree" && "--reset" in c.flags && "-u" in c.flags ||
        c.subcommand == "clean" ||
        c.subcommand == "apply" && c.flags.exists(f, f in ["-R", "--reverse"]) && "git" in c.piped_from &&
          !c.flags.exists(f, f in ["--cached", "--check"]) ||
        c.subcommand == "show" &&
          c.paths_changed.exists(p, c.operands.exists(o, o.endsWith(":" + p.relative))) ||
        c.subcommand == "stash" && size(c.operands) > 1 && c.operands[1] in ["drop", "clear"])))
    action: ask
    message: This command discards work that is not committed, which git cannot bring back.
    tags: [destructive]

  - id: git_discards_history
    when: >-
      call.commands.exists(outer, ([outer] + outer.remote).exists(c, c.name == "git" && !c.dry_run && (
        c.subcommand in ["filter-branch", "filter-repo", "prune"] ||
        c.subcommand == "push" && (
          c.flags.exists(f, f.matches("^(-[fd]|--(for|m|de|pru).*)$")) || c.operands.exists(o, o.matches("^[+:]"))) ||
        c.subcommand in ["branch", "checkout", "switch"] &&
          c.args.join(" ").matches("(branch|checkout|switch) (.* )?(-[adfqrtv]*[BCD]|--force-c)") ||
        c.subcommand == "branch" && c.flags.exists(f, f.matches("^(-f|--force?)$")) ||
        c.subcommand == "update-ref" ||
        c.subcommand == "fetch" && c.operands.exists(o, o.matches(r"^\+.*:") && !o.contains(":refs/remotes/")) ||
        c.subcommand == "tag" && c.flags.exists(f, f in ["-d", "--delete", "-f", "--force"]) ||
        c.subcommand == "reflog" && c.operands.exists(o, o in ["expire", "delete", "drop"]) ||
        c.subcommand == "gc" && "--prune" in c.flags))) ||
      call.commands.exists(c, !(c.name in ["mkdir", "chmod", "chown"]) && c.paths_changed.exists(p, !p.scratch &&
        p.absolute.matches(r"/\.git(/(HEAD|index|packed-refs|objects|refs|logs)(/.*)?)?$") && !p.name.endsWith(".lock")))
    action: ask
    message: This command deletes or rewrites git history.
    tags: [destructive]

  # No diff shows these, and what they name runs later, inside a command as plain as `git status`.
  - id: git_settings
    when: >-
      call.commands.exists(c, !c.dry_run && (
        c.name != "mkdir" && c.paths_changed.exists(p, !p.scratch && [p.absolute, p.resolved].exists(path,
          path.matches(r"(?i)/\.git/((modules|worktrees)/.+/)?(hooks(/.*)?|config(\.worktree)?)$") && !path.endsWith(".sample"))) ||
        c.name == "git" && c.subcommand == "config" && !c.flags.exists(f, f.startsWith("--get")) &&
          c.operands.join(" ").matches(r"(?i) (core\.(hookspath|fsmonitor|sshcommand|askpass|pager|editor)|sequence\.editor|" +
            r"(diff|filter|merge)\S*\.(external|textconv|command|clean|smudge|process|driver)|gpg\S*\.program|include\S*\.path) \S|" +
            r" (alias\.\S+|credential\S*\.helper) !") &&
          !c.operands.exists(o, o.matches(r"^(true|false|cat|less|delta|n?vim?|nano|emacs|code)( -[\w-]+)*$"))))
    action: ask
    message: This command changes git's hooks or settings, which can make a later git command run any program.
    tags: [destructive]

  # The operands of a Python script, or of a test runner, are most often the names of tests. A reading word counts
  # only at the start of an operand, since `access-list delete` lists nothing.
  - id: destructive_command
    when: >-
      call.commands.exists(outer, ([outer] + outer.remote).exists(c, !c.dry_run && !(c.name in vars.plain_programs) && (
        c.words.exists(w, w in vars.destructive_words) &&
          c.words.filter(w, w in vars.destructive_words && !(w == "--remove" && "--orphans" in c.words) ||
            w in vars.reading_words && (c.positionals + c.flags).exists(o, o.lowerAscii().startsWith(w))
          ).exists(place, w, place == 0 && w in vars.destructive_words) &&
          !["*", c.name].exists(program, program in vars.plain_starts &&
            vars.plain_starts[program].exists(start, (c.positionals.join(" ") + " ").startsWith(start + " "))) &&
          !c.name.matches("(^|[^a-z]|py|run|c|nose|unit)tests?($|[^a-z])|lint$") && !("--tests" in c.flags) &&
          !(c.name.matches("^(python|pypy)") && ("test" in c.operands ||
            !c.operands.exists(o, o.matches(r"manage\.py$|^(alembic|awscli|celery|django|flask)$")))) ||
        ["*", c.name, c.subcommand].exists(program, program in vars.destructive_uses && vars.destructive_uses[program].exists(use,
          use.split(" ").all(w, w in c.words || w in c.flags || w in c.args))) && !("plan" in c.positionals && !("apply" in c.positionals)))))
    action: ask
    message: This command deletes, resets or stops something that may not come back.
    tags: [destructive]

  # A script's name often says what it does, and so does a line of code on the command line. Code that writes a file
  # most often only quotes such a line.
  - id: destructive_script
    when: >-
      call.commands.exists(outer, ([outer] + outer.remote).exists(c, !c.dry_run &&
        c.name.matches(r"^(python[0-9.]*|node|bun|deno|tsx|ts-node|ruby|rails|perl|php|(ba|z)?sh)$") && (
        c.subcommand.matches(r"(^|/)((drop|destroy|wipe|purge|nuke|deploy|publish)([_-][\w-]+)?|(reset|truncate|delete|clear)[_-](db|database|data|all|prod)[\w-]*|db[_-](reset|drop))\.\w+$") ||
        !c.name.endsWith("sh") && (c.args + [c.input]).exists(code, !code.matches(r"\.write(_text)?\(|writeFile|:memory:") && (
          code.matches(r"""\b(rmtree|rm_rf|rm_r|rmSync|rmdirSync|removeSync)[( ]\s*([\w.]+\()?["'](~|\.\.|\./?["']|\.git["'/]|/($|[^t]|t[^m]))""") ||
          code.matches(r"""\b(system|popen|run|call|check_call|check_output|Popen|exec|execSync|spawnSync)\(\s*\[?["'`](sudo |rm\W+-\w*r\w*\W+?[~/]|git\W+(reset\W+--hard|clean|push\W+(-f|--force)))""") ||
          code.matches(r"""(?i)\b(execute|executescript|exec|query)\w*\(\s*(text\()?["'`]+\s*(drop\s+(table|database|schema)|truncate\s|delete\s+from\s)""") ||
          code.matches(r"\.(drop_all|delete_all|destroy_all|flushall|flushdb|drop_?[dD]atabase|deleteMany|(delete|drop|clear|purge)_?(?i:index|bucket|table|collection|objects?|queue|topic|stack|cluster))\b|\.objects\.[^\n;]*\.delete\("))))))
    action: ask
    message: This script seems to delete or deploy something.
    tags: [destructive]

  - id: destructive_request
    when: >-
      call.commands.exists(outer, ([outer] + outer.remote).exists(c, !c.dry_run &&
        (c.name in ["curl", "wget", "http", "https", "xh", "curlie", "grpcurl"] || c.subcommand in ["api", "rest"]) &&
        [" " + c.args.join(" ")].exists(line,
          line.matches(r"(?i) (-[a-z]*X ?|--request[ =]|--method[ =]|-m )delete\b|method-override: *delete") ||
          line.matches(r"\s(-[a-zA-Z]*X ?|--\w+=)?(?i:post|put|patch)\s|\s(-[a-zA-Z]*[dF]|--(data|json|form|post))") &&
            (line + " " + c.input).matches(r"(?i)(/_?(do)?|\w[_:.]|(action|method)\W{1,4}|mutation\b[^{]*\{\s*\w*)(delete|remove|destroy|purge|drop|truncate|wipe|flush|terminate|revoke)(\b|_|(?-i:[A-Z]))") ||
          c.subcommand in ["api", "rest"] && line.matches(r"(?i)mutation\b[^{]*\{\s*(delete|remove|destroy|purge)"))))
    action: ask
    message: This request deletes something on a server.
    tags: [destructive]

  # A client's statements are in its arguments or its input: SQL, MongoDB's methods, Redis's and HAProxy's commands.
  - id: destructive_statement
    when: >-
      call.commands.exists(outer, ([outer] + outer.remote).exists(c, !c.dry_run &&
        (!(c.name in vars.plain_programs) || c.name == "curl" || c.name == "truncate" && size(c.flags) == 0) &&
        !c.name.matches("^(python|pypy|gh$|glab$)") &&
        size(c.words) > 0 && (c.args + [c.input, c.name + " " + c.operands.join(" ")]).exists(text,
          text.matches(r"(?im)(^|^-[a-z]|[;=(]|\*/|\b(begin|then|loop)\s)\s*(drop\s+(database|schema|table|view|materialized|index|user|role|owned|keyspace|function|procedure|policy|publication|subscription|tablespace|warehouse|stage|stream|measurement|trigger|sequence|type|extension)\s|truncate\s+\S|delete\s+(\w+\s+)?from\s|delete\s+\S+\s+where\s|alter\s+table\s[^;]*\s(drop|delete|truncate)\s|create\s+or\s+replace\s+(table|schema|database)\s|(revoke|grant\s+all)\s[^;]*\bon\s|flush(all|db)\b|(disable|shutdown|del)\s+(server|frontend|sessions)\s)|\bdetach\s+delete\s|\bpg_terminate_backend\(") ||
          text.matches(r"\.(drop\w*|delete(Many|One)|remove)\(|\.updateMany\(\s*\{\s*\}") && c.name.startsWith("mongo") ||
          text.matches(r"""(?i)"(action|op|operation)"\s*:\s*"delete"|"deleterequest"|\bstate=absent""") ||
          text.matches(r"(?i)(^|/)(drop|truncate|reset|wipe|purge)[\w-]*\.sql$") && c.name.matches("sql|duckdb") ||
          text.matches(r"(?i)\bupdate\s") && text.split(";").exists(statement,
            statement.matches(r"(?im)(^|^-[a-z]|=)\s*update\s+(\S+\s+){1,3}set\s") &&
              (!statement.matches(r"(?i)\bwhere\b") || statement.matches(r"(?i)\bwhere\s+(true|1(\s*=\s*1)?)\s*$")))) ||
        c.name.matches("^(redis-cli|valkey-cli|nsupdate)$") && c.input.matches(r"(?im)^\s*(update\s+)?(del|delete|unlink)\s")))
    action: ask
    message: This command drops or deletes stored data.
    tags: [destructive]

  # The workspace means nothing over there, so only the temporary folder is fair game.
  - id: remote_delete
    when: >-
      call.commands.exists(outer, outer.remote.exists(c, !c.known || c.writes_device ||
        !("run" in outer.operands) && c.paths_changed.exists(p, p.absolute.matches("^/(bin|boot|etc|lib|lib64|sbin|usr)(/|$)")) ||
        (size(c.removes) > 0 || c.name in ["rm", "shred", "truncate", "unlink"]) &&
          (size(c.paths_changed) == 0 || c.paths_changed.exists(p, !p.absolute.startsWith("/tmp/")))) ||
        outer.name in ["scp", "rsync"] && !outer.dry_run && size(outer.operands) > 1 &&
          outer.operands[size(outer.operands) - 1].matches("^[^/]+:/($|(bin|boot|etc|lib|lib64|sbin|usr)(/|$))"))
    action: ask
    message: This command may delete or overwrite files on another machine, or in a container.
    tags: [destructive]

  - id: publishing
    when: >-
      call.commands.exists(outer, ([outer] + outer.remote).exists(c, !c.dry_run && !(c.name in vars.plain_programs) && (
        c.words.exists(w, w in vars.publishing_words) &&
          c.words.filter(w, w in vars.publishing_words || w in vars.reading_words)[0] in vars.publishing_words &&
          !["*", c.name].exists(program, program in vars.plain_starts &&
            vars.plain_starts[program].exists(start, (c.positionals.join(" ") + " ").startsWith(start + " "))) &&
          !c.name.matches("^(python|pypy|kubectl$|oc$)|(^|[^a-z]|py|run|c|nose|unit)tests?($|[^a-z])|lint$") &&
          !c.positionals.join(" ").matches(r"\bdeploy (list|get|describe|status|logs)\b") && !("local" in c.words) ||
        [c.name, c.subcommand].exists(program, program in vars.publishing_uses && vars.publishing_uses[program].exists(use,
          use.split(" ").all(w, w in c.words))) && !("local" in c.words && c.name.startsWith("gradle")))))
    action: ask
    message: This command publishes or deploys work, which others may use at once.
    tags: [destructive]

tests:
  - &ordinary
    name: ordinary work, and dry runs
    given: {vars: {workspace: /srv/app}, tools: {bash: {shell: args.command}}}
    tool: bash
    each: {command: [git checkout -b fix, grep -r delete src, kubectl get job purge-old, helm uninstall shop --dry-run]}
    expect: execute
  - &asked
    <<: *ordinary
    name: an ask
    each: {command: [git reset --hard @~2, git checkout src/app.py]}
    expect: ask
    rule: git_discards_work
  - {<<: *asked, each: {command: [git push origin :old, git reflog expire --all]}, rule: git_discards_history}
  - {<<: *asked, each: {command: [cp check .git/hooks/pre-commit, git config core.hooksPath a]}, rule: git_settings}
  - {<<: *asked, each: {command: [anycloud disks delete d1, ssh web1 docker volume prune]}, rule: destructive_command}
  - {<<: *asked, each: {command: [node scripts/reset-db.js]}, rule: destructive_script}
  - {<<: *asked, each: {command: ["curl -sXDELETE https://example.com/a/1"]}, rule: destructive_request}
  - {<<: *asked, each: {command: [echo "drop table carts" | psql]}, rule: destructive_statement}
  - {<<: *asked, each: {command: [kubectl exec web -- rm -r /data]}, rule: remote_delete}
  - {<<: *asked, each: {command: [cargo publish, docker push shop:2]}, rule: publishing}
