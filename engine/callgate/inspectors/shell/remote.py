"""Programs that run a command on another machine or in a container, and what each one runs there."""

from collections.abc import Callable

from callgate.inspectors.shell.options import split, value_of
from callgate.inspectors.shell.state import Launch
from callgate.inspectors.shell.text import as_items

_SSH_OPTIONS = "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w"
_CONTAINER_OPTIONS = (
    "-e -u -w -H -c -l -v -p --env --env-file --user --workdir --index --detach-keys --host --context --config "
    "--volume --publish --name --network --entrypoint --platform --mount --label -m --memory --cpus --gpus --pull "
    "--volumes-from --add-host --hostname --net --restart --shm-size --device --cap-add --tmpfs"
)
_COMPOSE_OPTIONS = ("-f", "--file", "--project-name", "--project-directory", "--profile")
_CLUSTER_OPTIONS = "-c -n -f -s --container --namespace --context --kubeconfig"


def _ssh(args: list[str], input: str) -> Launch | None:
    after_host = split(args, _SSH_OPTIONS.split())[1][1:]
    # ssh joins its words, and the shell over there reads them again.
    return _script(" ".join(split(after_host, _SSH_OPTIONS.split())[1]) or input)


def _container(args: list[str], input: str) -> Launch | None:
    valued = _CONTAINER_OPTIONS.split()
    words = split(args, [*valued, *_COMPOSE_OPTIONS])[1]
    if words[:1] in (["compose"], ["container"]):
        words = split(words[1:], [*valued, *_COMPOSE_OPTIONS])[1]
    if words[:1] not in (["exec"], ["run"]):
        return None
    argv = split(words[1:], valued)[1][1:]
    argv = argv[1:] if argv[:1] == ["--"] else argv
    return Launch(argv) if argv else None


def _cluster(args: list[str], input: str) -> Launch | None:
    if {"exec", "rsh", "run", "debug"}.isdisjoint(args):
        return None
    if "--" in args:
        return Launch(args[args.index("--") + 1 :])
    verb, *words = split(args, _CLUSTER_OPTIONS.split())[1] or [""]
    after_pod = split(words, _CLUSTER_OPTIONS.split())[1][1:]
    argv = split(after_pod, _CLUSTER_OPTIONS.split())[1]
    return Launch(argv) if argv and verb in ("exec", "rsh") else None


def _platform(args: list[str], input: str) -> Launch | None:
    """A platform's own `ssh`, which takes the command as an option."""
    options, words = split(args, ("-c", "-C", "--command"), anywhere=True)
    return _script(value_of(options, "-c", "-C", "--command") or "") if "ssh" in words else None


def _ansible(args: list[str], input: str) -> Launch | None:
    options, _ = split(args, ("-m", "--module-name", "-a", "--args"), anywhere=True)
    module = (value_of(options, "-m", "--module-name") or "command").rpartition(".")[2]
    return _script(value_of(options, "-a", "--args") or "") if module in ("command", "shell", "raw") else None


def _script(text: str) -> Launch | None:
    return Launch(script=as_items(text)) if text else None


REMOTE: dict[str, Callable[[list[str], str], Launch | None]] = {
    **dict.fromkeys(("ssh", "autossh"), _ssh),
    **dict.fromkeys(("docker", "podman", "nerdctl", "docker-compose", "podman-compose", "lxc", "incus"), _container),
    **dict.fromkeys(("kubectl", "oc"), _cluster),
    **dict.fromkeys(("gcloud", "fly", "flyctl", "vagrant"), _platform),
    "ansible": _ansible,
}
"""Each takes the program's arguments and the text that it is fed."""
