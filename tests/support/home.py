"""Isolates tests from the developer's home directory and environment variables."""

import os

# With automatic maintenance, each commit would start a second process.
_GIT_CONFIG = "[maintenance]\nauto = false\n[user]\nname = Tester\nemail = tester@example.com\n"


def isolate_home(home, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GIT_", "XDG_", "RSTACK_", "GITHUB_")):
            monkeypatch.delenv(name)
    # Without bytecode, each of the many commands that the tests run starts several times slower.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (home / ".gitconfig").write_text(_GIT_CONFIG)
    return home
