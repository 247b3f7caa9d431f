"""Which OCI runtime podman is going to run. The spec that it shows a hook does not say."""

from __future__ import annotations

from hpc_hook.base.errors import InputError
from hpc_hook.base.hints import Any, Iterator
from hpc_hook.host.state import cached
from hpc_hook.linux.files import list_optional, read_optional


def candidates(words: list[str], env: dict[str, str], rootless: bool) -> list[str]:
    """The runtime's name or paths, from podman's command line and environment.

    containers.conf is parsed only where it mentions NVIDIA, as no other runtime matters.
    """
    texts = (read_optional(path) or "" for path in _config_files(env, rootless))
    texts_with_runtime = [text for text in texts if "runtime" in text]
    name = ""
    paths: dict[str, list[str]] = {}
    if any("nvidia" in text for text in texts_with_runtime):
        name, paths = cached(
            "podman-runtime", texts_with_runtime, lambda: _read(texts_with_runtime)
        )
    name = _flag(words) or name
    return paths.get(name) or [name]


def is_crun(words: list[str], env: dict[str, str], rootless: bool) -> bool:
    """Whether podman is going to run crun, which it prefers on cgroup v2 unless told otherwise."""
    from hpc_hook.linux.programs import which

    texts = [read_optional(path) or "" for path in _config_files(env, rootless)]
    if name := _flag(words) or cached("podman-default-runtime", texts, lambda: _read(texts))[0]:
        return name.rpartition("/")[2] == "crun"
    return bool(which("crun")) and read_optional("/sys/fs/cgroup/cgroup.controllers") is not None


def _flag(words: list[str]) -> str:
    for word, following in zip(words, [*words[1:], ""]):
        if word == "--runtime":
            return following
        if word.startswith("--runtime="):
            return word.partition("=")[2]
    return ""


def _config_files(env: dict[str, str], rootless: bool) -> Iterator[str]:
    if only := env.get("CONTAINERS_CONF"):
        yield only
    else:
        yield "/usr/share/containers/containers.conf"
        own = env.get("XDG_CONFIG_HOME") or f"{env.get('HOME')}/.config"
        for base in ("/etc", own) if rootless else ("/etc",):
            main = f"{base}/containers/containers.conf"
            yield main
            yield from (f"{main}.d/{n}" for n in list_optional(f"{main}.d") if n.endswith(".conf"))
    if last := env.get("CONTAINERS_CONF_OVERRIDE"):
        yield last


def _read(texts: list[str]) -> tuple[str, dict[str, list[str]]]:
    """The default runtime's name, and the paths of each name."""
    from hpc_hook.base import toml

    name = ""
    paths: dict[str, Any] = {}
    for text in texts:
        try:
            engine = toml.parse(text, "containers.conf").get("engine", {})
        except InputError:
            continue  # podman's reader is more lenient. The start looks for injectors again.
        name = engine.get("runtime", name)
        paths |= engine.get("runtimes", {})
    return name, paths
