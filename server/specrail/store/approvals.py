"""Approvals and approval requests.

A run's `approvals.json` is an append-only history, and it alone decides whether a gate is open.
The store's `approvals.jsonl` is the queue of requests that wait for the user. A request grants
nothing.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
lazy import hashlib
lazy import hmac
lazy from urllib.parse import quote

from specrail.store import clock, files
from specrail.store.errors import CorruptFileError
from specrail.store.lock import lock_file
from specrail.store.records import Field, JsonRecord, OpenEnum, to_string_or_none, to_text
from specrail.store.runs import Run, is_safe_name

ACTION_PREFIX = "action:"

_HISTORY_FILE = "approvals.json"
_REQUESTS_FILE = "approvals.jsonl"
_SIGNED_FIELDS = ("artifact", "status", "run_id", "id", "timestamp", "approver", "artifact_sha256")
_TOKEN_VERIFIED_SOURCES = ("dashboard", "business-hub")
_CLOCK_SKEW_SECONDS = 60


class ApprovalStatus(OpenEnum):
    APPROVED = "APPROVED"
    REJECTED = "REJECTED"
    CONSUMED = "CONSUMED"
    """A single-use approval was used."""
    STALE = "STALE_ARTIFACT_CHANGED"
    """The file changed after it was approved. This status is derived, and never stored."""


class RequestStatus(OpenEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    CONSUMED = "consumed"


def _to_strict_text(value: object) -> str:
    """Return `value` if it is a string. Any other type is invalid, and becomes the empty string."""
    return to_string_or_none(value) or ""


class Approval(JsonRecord):
    """An entry of the approval history."""

    id = Field(to_string_or_none)
    artifact = Field(_to_strict_text)
    """The name of a document, or of a gate or action."""
    status = Field(ApprovalStatus)
    approver = Field(_to_strict_text)
    timestamp = Field(_to_strict_text)
    source = Field(to_text)
    comments = Field(to_text)
    artifact_digest = Field(to_text, "artifact_sha256")
    signature = Field(to_string_or_none, "sig")


class ApprovalRequest(JsonRecord):
    """An entry of the request queue."""

    id = Field(to_string_or_none)
    run_id = Field(to_string_or_none, "runId")
    task_id = Field(to_string_or_none, "taskId")
    """The task that needs the approval. The empty string means the whole run."""
    artifact = Field(_to_strict_text)
    status = Field(RequestStatus)
    detail = Field(to_text)
    """The description that the user sees."""
    resolution = Field(to_text)
    """The reason for the waiver, if this is a request to waive a decision."""
    resolved_by = Field(to_text, "resolvedBy")
    resolved_at = Field(to_text, "resolvedAt")
    updated_at = Field(to_text, "updatedAt")

    @property
    def is_pending(self) -> bool:
        return "status" not in self or self.status is RequestStatus.PENDING


def read_history(run: Run) -> list[Approval]:
    """Return every record. An approval of a file that has since changed has the status STALE."""
    return _parse_history(run, _read_entries(run.get_path(_HISTORY_FILE)))


def get_approved_artifacts(run: Run, history: list[Approval]) -> set[str]:
    """Return the artifacts whose last record in `history` is a valid approval."""
    records_by_artifact: dict[str, list[Approval]] = {}
    for record in history:
        if is_safe_name(record.artifact):
            records_by_artifact.setdefault(record.artifact, []).append(record)
    return {
        artifact
        for artifact, records in records_by_artifact.items()
        if _is_valid_approval(run, records[-1]) and _is_in_order(records)
    }


def get_stale_artifacts(history: list[Approval]) -> dict[str, str]:
    """Return the approver of each artifact that has changed since it was approved."""
    latest_records = {record.artifact: record for record in history}
    return {
        artifact: record.approver
        for artifact, record in latest_records.items()
        if record.status is ApprovalStatus.STALE and is_safe_name(artifact)
    }


def get_rejections(history: list[Approval]) -> dict[str, Approval]:
    """Return the last record of each document or gate for which that record is a rejection."""
    latest_records = {record.artifact: record for record in history}
    return {
        artifact: record
        for artifact, record in latest_records.items()
        if record.status is ApprovalStatus.REJECTED
        and is_safe_name(artifact)
        and not artifact.startswith(ACTION_PREFIX)
    }


def add_approval(
    run: Run, artifact: str, status: ApprovalStatus, approver: str, **fields: object
) -> Approval:
    """Append a record to the history. The caller must have authorized `approver`."""
    with files.edit_json(run.get_path(_HISTORY_FILE), _read_entries) as entries:
        record = Approval(_create_record(run, artifact, status, approver), **fields)
        entries.append(record)
    return record


def consume_approval(run: Run, artifact: str) -> bool:
    """Consume the single-use approval of `artifact`, and return whether there was one."""
    with files.edit_json(run.get_path(_HISTORY_FILE), _read_entries) as entries:
        is_approved = artifact in get_approved_artifacts(run, _parse_history(run, entries))
        if is_approved:
            entries.append(_create_record(run, artifact, ApprovalStatus.CONSUMED, "specrail"))
    if is_approved:
        resolve_request(run, artifact, RequestStatus.CONSUMED, "specrail")
    return is_approved


def find_artifact_file(run: Run, artifact: str) -> Path | None:
    """Return the document of `run` that `artifact` names, or None if it names no file."""
    candidates = (run.get_path("specs", artifact), run.get_path(artifact))
    return next((path for path in candidates if path.is_file()), None)


def get_signing_key() -> str:
    """Return the key with which records are signed, or the empty string if none is set."""
    return os.environ.get("RSTACK_APPROVAL_SIGNING_KEY", "").strip()


def read_pending_requests(run: Run) -> list[ApprovalRequest]:
    """Return the pending requests of `run`, with one request for each artifact."""
    entries = files.read_lines(run.store.get_path(_REQUESTS_FILE), containing=run.id)
    requests_by_artifact = {
        request.artifact: request
        for request in map(ApprovalRequest, entries)
        if request.run_id == run.id and request.is_pending and request.artifact
    }
    return list(requests_by_artifact.values())


def find_pending_request(run: Run, artifact: str) -> ApprovalRequest | None:
    requests = read_pending_requests(run)
    return next((request for request in requests if request.artifact == artifact), None)


def queue_request(
    run: Run, artifact: str, detail: str, *, task_id: str = "", **fields: object
) -> str:
    """Queue a request for `artifact`, or reopen the existing one, and return its ID."""
    id_parts = (quote(part, safe="!*'()") for part in (run.id, task_id, artifact))
    request_id = ":".join(["gate", *id_parts])
    with _edit_requests(run) as requests:
        request = next((request for request in requests if request.id == request_id), None)
        if request is None:
            request = ApprovalRequest(id=request_id, ts=clock.get_timestamp(), source="specrail")
            requests.append(request)
        request.run_id = run.id
        request.task_id = task_id
        request.artifact = artifact
        request.update(title=f"Approve {artifact}", **fields)
        request.status = RequestStatus.PENDING
        request.detail = detail
        request.updated_at = clock.get_timestamp()
    return request_id


def resolve_request(run: Run, artifact: str, status: RequestStatus, resolved_by: str) -> None:
    """Set the status of every request of `run` for `artifact`."""
    with _edit_requests(run) as requests:
        for request in requests:
            if request.run_id == run.id and request.artifact == artifact:
                request.status = status
                request.resolved_by = resolved_by
                request.resolved_at = request.updated_at = clock.get_timestamp()


def withdraw_request(run: Run, artifact: str) -> None:
    """Reject the requests for `artifact`, because nothing waits for the answer any more."""
    resolve_request(run, artifact, RequestStatus.REJECTED, "specrail")


def withdraw_all_requests(run: Run) -> None:
    for request in read_pending_requests(run):
        withdraw_request(run, request.artifact)


def withdraw_action_requests(run: Run, task_ids: set[str]) -> None:
    """Withdraw the action requests of `task_ids`. An action's approval ends with its attempt."""
    for request in read_pending_requests(run):
        if request.task_id in (*task_ids, "") and request.artifact.startswith(ACTION_PREFIX):
            withdraw_request(run, request.artifact)


def _read_entries(path: Path) -> list[Any]:
    entries = files.read_json(path, [])
    if not isinstance(entries, list):
        raise CorruptFileError(path, "it must hold a JSON list")
    return entries


def _parse_history(run: Run, entries: list[Any]) -> list[Approval]:
    """Copy the objects in `entries` to records, and mark the stale approvals among them."""
    history = [Approval(entry) for entry in entries if isinstance(entry, dict)]
    for record in history:
        if _is_stale(run, record):
            record.status = ApprovalStatus.STALE
    return history


def _is_stale(run: Run, record: Approval) -> bool:
    if record.status is not ApprovalStatus.APPROVED or not is_safe_name(record.artifact):
        return False
    digest = record.artifact_digest
    return bool(digest) and digest != _hash_artifact(run, record.artifact)


def _hash_artifact(run: Run, artifact: str) -> str | None:
    path = find_artifact_file(run, artifact)
    return hashlib.sha256(files.read_bytes(path) or b"").hexdigest() if path else None


def _create_record(run: Run, artifact: str, status: ApprovalStatus, approver: str) -> Approval:
    record = Approval(
        # The timestamp alone can repeat, and a duplicate ID invalidates the artifact's history.
        id=f"app-{clock.get_filename_timestamp()}-{os.urandom(4).hex()}",
        artifact=artifact,
        status=str(status),
        approver=approver,
        timestamp=clock.get_timestamp(),
        run_id=run.id,
    )
    if record.status is ApprovalStatus.APPROVED and (digest := _hash_artifact(run, artifact)):
        record.artifact_digest = digest
    if key := get_signing_key():
        record.signature = _compute_signature(record, key)
    return record


def _compute_signature(record: Approval, key: str) -> str:
    values = [to_text(record.get(name)) for name in _SIGNED_FIELDS]
    payload = files.encode_json(["rstack-approval-v1", *values])
    return hmac.new(os.fsencode(key), payload, "sha256").hexdigest()


def _is_valid_approval(run: Run, record: Approval) -> bool:
    if record.source in _TOKEN_VERIFIED_SOURCES:
        actor = record.get("actor")
        if not (isinstance(actor, dict) and actor.get("tokenVerified") is True):
            return False
    if key := get_signing_key():
        actual_signature = files.encode_json(record.signature)
        expected_signature = files.encode_json(_compute_signature(record, key))
        if not hmac.compare_digest(actual_signature, expected_signature):
            return False
    return (
        record.status is ApprovalStatus.APPROVED
        and bool(record.id and record.id.strip() and record.approver.strip())
        and clock.parse_timestamp(record.timestamp) is not None
        and record.get("run_id", run.id) == run.id
    )


def _is_in_order(records: list[Approval]) -> bool:
    """Return whether `records` are chronological with unique IDs, so that none was replayed."""
    latest_time = float("-inf")
    for record in records:
        if (record_time := clock.parse_timestamp(record.timestamp)) is not None:
            if record_time < latest_time - _CLOCK_SKEW_SECONDS:
                return False
            latest_time = max(latest_time, record_time)
    ids = [record.id for record in records if record.id is not None]
    return len(ids) == len(set(ids))


@contextmanager
def _edit_requests(run: Run) -> Iterator[list[ApprovalRequest]]:
    path = run.store.get_path(_REQUESTS_FILE)
    with lock_file(path) as ensure_held:
        lines = (files.read_bytes(path) or b"").splitlines()
        requests = [ApprovalRequest(files.parse_line(line)) for line in lines]
        yield requests
        # A line that cannot be parsed is written back unchanged.
        updated_lines = [
            files.encode_json(request) if request else lines[index]
            for index, request in enumerate(requests)
        ]
        if updated_lines != lines:
            files.write_bytes(path, b"\n".join(updated_lines) + b"\n", ensure_held)
