"""Saves a project's analysis and resumes it, as the next process would."""

from unittest.mock import patch

from specrail_analyzers import analysis, serialization
from specrail_analyzers.project import Project


def save_analysis(project):
    """Save `project` however little has changed, with every container decoded on first use."""
    with (
        patch.object(analysis, "_MAX_UNSAVED_CHANGE_COUNT", -1),
        patch.object(serialization, "_MIN_LAZY_LENGTH", 0),
    ):
        project.save_cache()


def reopen_from_cache(project, buffers=None, *, only=None):
    """Return `project` after a save and a resume, with `buffers` set again."""
    save_analysis(project)
    resumed = Project.resume(project.root, only=only)
    assert resumed, "the analysis was not saved"
    for path, text in (buffers or {}).items():
        resumed.set_buffer(path, text)
    return resumed
