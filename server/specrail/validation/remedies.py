"""Formats the config lines that give the tests what the sandbox lacks."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from specrail.sandbox.environment import ProjectEnvironment, load_project_config
from specrail.sandbox.services import is_listening
from specrail.validation.causes import Cause
from specrail_analyzers.config.settings import LoadedConfig

UNGRANTED_REQUESTS_MESSAGE = (
    "This project requests access that you have not granted. To review it, run Review Access "
    "Requests in your editor, or `specrail trust`."
)

_SERVICE_COMMANDS = {
    5432: "initdb -D $TMPDIR/postgres -U postgres && postgres -D $TMPDIR/postgres -k $TMPDIR",
    6379: "redis-server --port 6379 --dir $TMPDIR",
    11211: "memcached -p 11211",
    27017: "mongod --dbpath $TMPDIR --port 27017",
}


def list_remedies(project: Path, causes: Sequence[Cause]) -> Iterator[str]:
    """Yield a paragraph for each way to remove some of `causes`."""
    environment, loaded = ProjectEnvironment.load(project), load_project_config(project)
    sandbox, tests = loaded.config.sandbox, loaded.config.tests
    if environment.has_ungranted_requests:
        yield UNGRANTED_REQUESTS_MESSAGE
    for port in environment.granted.ports:
        if not is_listening(port):
            yield f"No server listens on the granted port {port} of your machine. Start it."
    requests = environment.requests
    names = _list_new_items(
        (name for cause in causes for name in cause.variables), requests.pass_env
    )
    globs = _list_new_items((glob for cause in causes for glob in cause.files), requests.files)
    ports = _list_new_items((port for cause in causes for port in cause.ports), requests.ports)
    additions: dict[str, Sequence[object]] = {"pass_env": names, "files": globs, "ports": ports}
    options = {key: [*getattr(sandbox, key), *added] for key, added in additions.items() if added}
    if options:
        yield format_request_remedy(loaded, "To give the tests access", options)
    if names:
        env = tests.env | dict.fromkeys(names, "VALUE")
        yield _format_remedy(loaded, "Or, for a value that is not secret", "tests", {"env": env})
    has_unknown_service = any(cause.kind == "service" and not cause.ports for cause in causes)
    if ports or has_unknown_service:
        commands = [_SERVICE_COMMANDS.get(port, f"COMMAND --port {port}") for port in ports]
        services = [*tests.services, *(commands or ["COMMAND"])]
        purpose = "To start a server inside the sandbox, which has its own loopback"
        yield _format_remedy(loaded, purpose, "tests", {"services": services})


def format_request_remedy(loaded: LoadedConfig, purpose: str, options: Mapping[str, object]) -> str:
    step = ", and grant it when your editor asks or with `specrail trust`"
    return _format_remedy(loaded, purpose, "sandbox", options, step)


def _list_new_items[T: (str, int)](items: Iterable[T], existing: Iterable[T]) -> list[T]:
    return sorted(set(items).difference(existing))


def _format_remedy(
    loaded: LoadedConfig, purpose: str, table: str, options: Mapping[str, object], step: str = ""
) -> str:
    path = loaded.file.path if loaded.file else "specrail.toml"
    lines = [f"[{'.'.join(map(str, (*loaded.key, table)))}]"]
    lines += [f"{key} = {_format_toml(value)}" for key, value in options.items()]
    return "\n  ".join([f"{purpose}, set this in {path}{step}:", *lines])


def _format_toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{key} = {_format_toml(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False)
