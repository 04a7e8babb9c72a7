"""`callgate init`: write a starter policy for a list of tools, or set up a coding agent's hook."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from callgate.cli.options import TOOLS_HELP, read_tools, shown
from callgate.cli.output import complain, counted
from callgate.cli.starter import starter_policy
from callgate.gate import Gate
from callgate.hooks.events import HOSTS
from callgate.hooks.host import Host
from callgate.hooks.settings import command_in, switched_off_by, with_hook
from callgate.model import PolicyError, did_you_mean

_HOOK_POLICY = """\
# What the agent may do in this project. An edit applies from its next tool call.
extends: [coding_agent]

# vars:
#   workspace: [., ../library]  # the folders that it works in

# rules:
#   - id: pushing
#     when: call.commands.exists(c, c.name == "git" && c.subcommand == "push")
#     action: ask
#     message: This command pushes commits.
"""


def init(
    tools: Annotated[str | None, typer.Option(metavar="FILE", help=TOOLS_HELP)] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Where to write; - is standard output. [default: policy.yaml]"
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    host: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"Add the hook to this agent's settings: {', '.join(HOSTS)}.")
    ] = None,
    policy: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The hook's policy. [default: policy.yaml beside the settings]"),
    ] = None,
) -> None:
    """Write a commented starter policy for your tools, or set up a coding agent's hook.

    A starter's risks and inspectors are guessed from names, so read the file.
    """
    if host is not None and tools is None and output is None and not force:
        _add_hook(_host_named(host), policy)
    elif tools is not None and host is None and policy is None:
        _write_starter(tools, output or "policy.yaml", force)
    else:
        raise typer.BadParameter("give either --tools FILE [--output FILE] [--force], or --host NAME [--policy FILE]")


def _write_starter(tools: str, output: str, force: bool) -> None:
    if not (toolset := read_tools(tools)):
        raise PolicyError(f"{shown(tools)}: there are no tools in it.")
    text = starter_policy(toolset)
    if output == "-":
        typer.echo(text.encode(), nl=False)
        return
    path = Path(output)
    # An empty file holds nothing to lose, and `> policy.yaml` has just made one.
    if path.exists() and path.stat().st_size and not force:
        raise PolicyError(f"{output} exists. Name another file with --output, or replace it with --force.")
    path.write_text(text, encoding="utf-8")
    complain(
        f"wrote {output} for {counted(len(toolset), 'tool')}. "
        f"Check its guesses, then run `callgate test {output} --tools {tools}`."
    )


def _host_named(name: str) -> Host:
    for host in HOSTS.values():
        if name.lower() in (host.name, host.name.partition("-")[0]):
            return host
    raise PolicyError(f"there is no hook for `{name}`.{did_you_mean(name, HOSTS)}")


def _add_hook(host: Host, given_policy: str | None) -> None:
    settings = _settings_file(host)
    saved = settings.read_bytes() if settings.exists() else b""
    encoding = json.detect_encoding(saved)
    try:
        text = saved.decode(encoding)
        command = command_in(text, host)
    except (ValueError, RecursionError) as error:
        raise PolicyError(f"{settings} cannot be read, and was left as it is: {error}.") from None
    if switch := switched_off_by(text, host):
        raise PolicyError(f"`{switch}` in {settings} turns every hook off. Remove it, and run this again.")
    if command and given_policy and not _names_policy(command, given_policy):
        raise PolicyError(f"{settings} has the hook with another policy: `{command}`. Edit the file to change that.")

    if command:
        # Results must reach the policy that judged the calls, so a missing event gets the same command.
        outcome = f"{settings} has the hook already: `{command}`. Edit the file to change that."
    else:
        policy = _prepare_policy(settings, given_policy)
        program = ["callgate"] if shutil.which("callgate") else [sys.executable, "-P", "-m", "callgate"]
        command = f"{shlex.join([*program, 'hook', '--policy', policy])} || exit 2"
        outcome = f"added the hook to {settings}, with the policy {policy}. {host.next_step}"
    if (changed := with_hook(text, host, command)) != text:
        settings.parent.mkdir(parents=True, exist_ok=True)
        _replace(settings.resolve(), changed.encode(encoding))
    complain(outcome)


def _in_home_folder() -> bool:
    return Path.cwd() == Path.home().resolve()


def _settings_file(host: Host) -> Path:
    variable, _, rest = host.moved_settings.removeprefix("$").partition("/")
    moved = os.environ.get(variable)
    return Path(moved, rest) if moved and _in_home_folder() else Path(host.settings)


def _names_policy(command: str, policy: str) -> bool:
    words = [word.removeprefix("--policy=") for word in shlex.split(command)]
    return os.path.abspath(policy) in map(os.path.abspath, words)


def _prepare_policy(settings: Path, given: str | None) -> str:
    """The policy as the hook's command line names it. The default one is written, if it is not there."""
    policy = given or settings.with_name("policy.yaml").as_posix()
    if not given and not os.path.lexists(policy):
        settings.parent.mkdir(parents=True, exist_ok=True)
        Path(policy).write_text(_HOOK_POLICY, encoding="utf-8")
    Gate(policy, silent=True)  # One that cannot be loaded would block every call.
    # The settings in the home folder serve every project.
    return os.path.abspath(policy) if _in_home_folder() and os.path.isfile(policy) else policy


def _replace(path: Path, content: bytes) -> None:
    """A host that is running must never read half of its settings. They may hold keys, so their mode is kept."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        draft.touch()
        if path.exists():
            shutil.copymode(path, draft)
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
