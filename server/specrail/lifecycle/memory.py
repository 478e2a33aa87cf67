"""The project memory: redacted facts and task summaries, stored in the user's home directory."""

import os
import uuid
from pathlib import Path

from specrail.store import clock, files
from specrail.store.errors import CorruptFileError
from specrail.store.files import JsonObject
from specrail.store.lock import lock_file
from specrail.store.redaction import redact
from specrail.store.runs import Run, Store, is_safe_name

MAX_FACT_CHARACTERS = 1000

_ID_FILE = "project-id"


def ensure_project_id(store: Store) -> str:
    """Return the project's ID, creating it if needed. It stays the same if the project is moved."""
    path = store.get_path(_ID_FILE)
    if not path.exists():
        store.create()
        with lock_file(path):
            if not path.exists():
                files.write_text(path, f"{uuid.uuid4()}\n")
    if not is_safe_name(identity := files.read_text(path).strip()):
        raise CorruptFileError(path, "it must hold a UUID")
    return identity


def get_memory_directory(store: Store) -> Path:
    home = Path(os.environ.get("RSTACK_HOME") or Path.home() / ".rstack")
    return Path(
        os.environ.get("RSTACK_MEMORY_DIR") or home / "projects", ensure_project_id(store), "memory"
    )


def has_memory(store: Store) -> bool:
    return store.get_path(_ID_FILE).exists()


def add_fact(store: Store, learning: str) -> tuple[Path, JsonObject]:
    """Store `learning`, and return the file and the record that was appended to it."""
    path = get_memory_directory(store) / "facts.jsonl"
    fact = {"ts": clock.get_timestamp(), "learning": redact(learning), "type": "project_fact"}
    files.append_line(path, fact)
    return path, fact


def add_episode(run: Run, task_id: str, stages: list[str], work_done: str) -> None:
    """Store the summary `work_done` of a task that passed validation."""
    episode = {
        "episode_id": f"ep_{run.id}_{task_id}",
        "created_at": clock.get_timestamp(),
        "run_id": run.id,
        "task_id": task_id,
        "stage_ids": stages,
        "outcome": "PASS",
        "validator_status": "PASS",
        "memory_summary": {"work_done": redact(work_done)[:MAX_FACT_CHARACTERS]},
    }
    files.append_line(get_memory_directory(run.store) / "episodes.jsonl", episode)


def search_memory(store: Store, query: str = "", limit: int = 20) -> list[str]:
    """Return the last `limit` distinct texts that contain `query`. Facts outrank episodes."""
    if not has_memory(store):
        return []
    directory = get_memory_directory(store)
    texts = []
    for episode in files.read_lines(directory / "episodes.jsonl"):
        summary = episode.get("memory_summary")
        if episode.get("validator_status") == "PASS" and isinstance(summary, dict):
            texts.append(summary.get("work_done"))
    texts += [fact.get("learning") for fact in files.read_lines(directory / "facts.jsonl")]
    matches = [
        text for text in texts if isinstance(text, str) and query.casefold() in text.casefold()
    ]
    # Each passing attempt of a task stores an episode, often with the same text.
    newest_matches = list(dict.fromkeys(reversed(matches)))[:limit]
    return [redact(text) for text in reversed(newest_matches)]
