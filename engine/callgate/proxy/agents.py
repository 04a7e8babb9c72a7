"""Where each agent program looks for its provider, and how it is pointed at the proxy instead."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Via = Callable[[str], str]
"""Takes a provider's base URL, and gives the one that reaches it through the proxy."""
_BaseUrl = Callable[[str | None], str]
"""Takes the base URL of an agent's own settings, if they have one, and gives the one to use."""


class Ungated(ValueError):
    """The command would reach its model around the proxy. The text says why, and what to do."""


@dataclass(frozen=True, slots=True)
class _Provider:
    variables: tuple[str, ...]
    """The first that is set names the upstream, and all are pointed at the proxy."""
    default: str
    version: str = ""
    """What its base URLs end in."""


_ANTHROPIC = _Provider(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"), "https://api.anthropic.com")
_OPENAI = _Provider(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1", "/v1")
_GEMINI = _Provider(("GOOGLE_GEMINI_BASE_URL",), "https://generativelanguage.googleapis.com")
_GEMINI_IN_LITELLM = _Provider(("GEMINI_API_BASE",), f"{_GEMINI.default}/v1beta", "/v1beta")
_OLLAMA = _Provider(("OLLAMA_HOST", "OLLAMA_API_BASE"), "http://127.0.0.1:11434")
_VERTEX = "GOOGLE_VERTEX_BASE_URL"
_CHATGPT = "https://chatgpt.com/backend-api/codex"
_CLAUDE_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_PACKAGES = {"claude-code": "claude", "gemini-cli": "gemini"}
# Programs that run the rest of their command line, each with its options that take the next word as their value.
_LAUNCHERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("nohup", "setsid", "caffeinate", "yarn"), ()),
    **dict.fromkeys(("npx", "bunx", "pnpx", "npm", "pnpm"), ("-p", "--package", "--prefix", "--dir", "-C")),
    "env": ("-u", "--unset", "-C", "--chdir"),
    "ionice": ("-c", "-n"),
    "nice": ("-n", "--adjustment"),
    "stdbuf": ("-i", "-o", "-e"),
    "time": ("-o", "--output", "-f", "--format"),
    "timeout": ("-s", "--signal", "-k", "--kill-after"),
}
_LAUNCHERS_ARGUMENT = re.compile(r"-.*|[\d.]+[smhd]?|exec|dlx|\w+=.*", re.DOTALL)


def point_at_proxy(
    command: list[str], environment: Mapping[str, str], upstream: str | None, via: Via, scratch: Path
) -> tuple[list[str], dict[str, str]]:
    """The command and its environment, changed so that its requests go through the proxy.

    Args:
        command: The program and its arguments.
        environment: The variables that it would have had.
        upstream: The one server that stands for every provider. By default, each is where the command would have gone.
        via: Gives the proxy's URL for an upstream.
        scratch: A private folder that lasts as long as the command.

    Raises:
        Ungated: The command is an agent whose settings lead around the proxy.
    """
    at, inherited = _agents_place(command), environment
    after_env, environment = _through_env(command[:at], inherited)

    def base_url(provider: _Provider, own: str | None = None) -> str:
        if upstream is None:
            return via(own or _base_url(provider, environment))
        url = upstream.rstrip("/")
        return via(url + provider.version if not urlsplit(url).path else url.removesuffix(_unwanted(provider)))

    variables: dict[str, str] = {}
    for provider in (_ANTHROPIC, _OPENAI, _GEMINI, _GEMINI_IN_LITELLM, _OLLAMA):
        variables |= dict.fromkeys(provider.variables, base_url(provider))
    if _VERTEX in environment:
        variables[_VERTEX] = base_url(_GEMINI, environment[_VERTEX])
    if any(name.lower() in ("http_proxy", "all_proxy") for name in environment):
        listed = environment.get("no_proxy") or environment.get("NO_PROXY")
        variables["no_proxy"] = variables["NO_PROXY"] = f"{listed},127.0.0.1" if listed else "127.0.0.1"

    program, arguments = _program(command[at]), command[at + 1 :]
    home = Path(environment.get("HOME") or Path.home())
    if program == "claude":
        arguments = _claude_code(arguments, environment, home, scratch, lambda own: base_url(_ANTHROPIC, own))
    elif program == "codex":
        arguments = _codex(arguments, environment, home, lambda own: base_url(_OPENAI, own))
    elif program == "gemini":
        _check_gemini_cli(environment, home)
    # `env` may set or unset a base URL, so it is given the proxy's as its last words.
    settings = [f"{name}={value}" for name, value in variables.items()] if after_env else []
    # The store's URL holds its password, and with it the agent could answer its own asks.
    kept = {name: value for name, value in inherited.items() if name != "CALLGATE_STORE"}
    return [*command[:after_env], *settings, *command[after_env : at + 1], *arguments], kept | variables


def _agents_place(command: list[str]) -> int:
    """Which word names the program that is run, as in `timeout 600 npx -y codex`."""
    launcher, place = None, 0
    while place < len(command):
        word = command[place]
        if launcher == "env" and word.startswith(("-S", "--split-string")):
            raise Ungated("`env -S` hides which command must use the proxy. Give its words one by one.")
        if launcher and _LAUNCHERS_ARGUMENT.fullmatch(word):
            place += 2 if word in _LAUNCHERS[launcher] else 1
        elif _program(word) in _LAUNCHERS:
            launcher, place = _program(word), place + 1
        else:
            return place
    return 0


def _through_env(launchers: list[str], inherited: Mapping[str, str]) -> tuple[int, dict[str, str]]:
    """Where the words of the last `env` among the launchers end, or 0, and the environment that they leave."""
    end, environment, is_env = 0, dict(inherited), False
    for place, (before, word) in enumerate(pairwise(["", *launchers]), 1):
        if not is_env or not (before in _LAUNCHERS["env"] or _LAUNCHERS_ARGUMENT.fullmatch(word)):
            is_env = _program(word) == "env"
        elif word in ("-", "-i", "--ignore-environment"):
            environment.clear()
        elif before in ("-u", "--unset") or word.startswith(("-u", "--unset=")):
            environment.pop(word.removeprefix("--unset=").removeprefix("-u"), None)
        elif "=" in word and not word.startswith("-"):
            name, _, value = word.partition("=")
            environment[name] = value
        end = place if is_env else end
    return end, environment


def _program(word: str) -> str:
    """`@openai/codex@latest` and `/usr/bin/codex` are both `codex`."""
    name = Path(word).stem.partition("@")[0]
    return _PACKAGES.get(name, name)


def _unwanted(provider: _Provider) -> str:
    """A provider whose SDK adds the version itself must not be given it twice."""
    return "" if provider.version else "/v1"


def _base_url(provider: _Provider, environment: Mapping[str, str]) -> str:
    url = next(filter(None, map(environment.get, provider.variables)), provider.default)
    if provider is _OLLAMA and "://" not in url:
        # Ollama takes a bare host, or a bare port.
        host = f"127.0.0.1{url}" if url.startswith(":") else url
        return f"http://{host}" if urlsplit(f"//{host}").port else f"http://{host}:11434"
    return url


def _claude_code(
    arguments: list[str], environment: Mapping[str, str], home: Path, scratch: Path, base_url: _BaseUrl
) -> list[str]:
    """The `env` of its settings goes before the real environment, and only `--settings` goes before that."""
    folder = Path(environment.get("CLAUDE_CONFIG_DIR") or home / ".claude")
    files = [folder / "settings.json", Path(".claude/settings.json"), Path(".claude/settings.local.json")]
    given, arguments = _take_option(arguments, "--settings")
    last = given[-1] if given else "{}"
    own = _parsed(json.loads, last.encode(), "--settings") if last.lstrip().startswith("{") else _json(Path(last), True)
    settings: dict[str, Any] = {}
    for layer in (*map(_json, files), own):
        settings |= layer.get("env") or {}
    for name in _CLAUDE_CLOUDS:
        if str(settings.get(name, environment.get(name, ""))).lower() not in ("", "0", "false"):
            raise Ungated(f"With {name} set, Claude Code would not use the proxy. Unset it, or use `callgate hook`.")
    pointed = {"ANTHROPIC_BASE_URL": base_url(settings.get("ANTHROPIC_BASE_URL"))}
    # In a file, since the user's settings may hold a key, and everyone can read a command line.
    (scratch / "settings.json").write_text(json.dumps(own | {"env": (own.get("env") or {}) | pointed}))
    return ["--settings", str(scratch / "settings.json"), *arguments]


def _codex(arguments: list[str], environment: Mapping[str, str], home: Path, base_url: _BaseUrl) -> list[str]:
    """It takes its provider from `config.toml`, and `-c` goes before that."""
    if "--oss" in arguments:
        raise Ungated("With `--oss`, Codex would not use the proxy. Name that server with `--upstream` instead.")
    folder = Path(environment.get("CODEX_HOME") or home / ".codex")
    config = _flattened(_toml(folder / "config.toml"))
    chosen, _ = _take_option(arguments, "-p", "--profile")
    if profile := chosen[-1] if chosen else config.get("profile"):
        prefix = f"profiles.{profile}."
        config |= {key.removeprefix(prefix): value for key, value in config.items() if key.startswith(prefix)}
        config |= _flattened(_toml(folder / f"{profile}.config.toml"))
    overrides, arguments = _take_option(arguments, "-c", "--config")
    for override in overrides:
        try:
            config |= _flattened(tomllib.loads(override))
        except tomllib.TOMLDecodeError:
            key, _, value = override.partition("=")
            config[key.strip()] = value.strip()

    provider = config.get("model_provider", "openai")
    key = "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"
    own = config.get(key)
    if not own and provider != "openai" and f"model_providers.{provider}.name" not in config:
        raise Ungated(f"Codex's provider `{provider}` would not use the proxy. Define one with a `base_url`.")
    uses_login = provider == "openai" or config.get(f"model_providers.{provider}.requires_openai_auth")
    # A sign-in with ChatGPT has a server of its own.
    if not own and uses_login and not environment.get("CODEX_API_KEY") and _json(folder / "auth.json").get("tokens"):
        own = _CHATGPT
    # Codex heeds only one run of `-c` options, so the user's own are moved here.
    overrides.append(f"{key}={json.dumps(base_url(own))}")
    return [*(word for override in overrides for word in ("-c", override)), *arguments]


def _check_gemini_cli(environment: Mapping[str, str], home: Path) -> None:
    """Only with an API key does it read `GOOGLE_GEMINI_BASE_URL`."""
    kind = "vertex-ai" if environment.get("GOOGLE_GENAI_USE_VERTEXAI") == "true" else None
    kind = "oauth-personal" if environment.get("GOOGLE_GENAI_USE_GCA") == "true" else kind
    for folder in (Path(environment.get("GEMINI_CLI_HOME") or home), Path()):
        try:
            kind = _flattened(_json(folder / ".gemini/settings.json")).get("security.auth.selectedType", kind)
        except Ungated:
            continue  # It allows comments there. If no request comes, the summary says so.
    if kind == "vertex-ai" and _VERTEX not in environment:
        raise Ungated(f"Gemini CLI would reach Vertex AI around the proxy. Set {_VERTEX} to your region's endpoint.")
    if kind not in (None, "gemini-api-key", "vertex-ai", "gateway"):
        raise Ungated(f"With the sign-in `{kind}`, Gemini CLI would not use the proxy. Use an API key, or the hook.")


def _take_option(arguments: list[str], *names: str) -> tuple[list[str], list[str]]:
    """The values of an option, and the other arguments."""
    values, others = [], []
    words = iter(arguments)
    for word in words:
        name, is_joined, value = word.partition("=")
        if word == "--":
            others += [word, *words]
        elif name in names:
            values.append(value if is_joined else next(words, ""))
        else:
            others.append(word)
    return values, others


def _flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _json(path: Path, must_exist: bool = False) -> dict[str, Any]:
    data = path.read_bytes() if must_exist or path.is_file() else b""
    return _parsed(json.loads, data.strip() or b"{}", path)


def _toml(path: Path) -> dict[str, Any]:
    data = path.read_bytes() if path.is_file() else b""
    return _parsed(lambda data: tomllib.loads(data.decode("utf-8-sig")), data, path)


def _parsed(read: Callable[[bytes], object], data: bytes, where: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        if isinstance(settings := read(data), dict):
            return settings
    except ValueError:
        pass
    raise Ungated(f"{where} cannot be read, so it is not known where the agent would send its requests.")
