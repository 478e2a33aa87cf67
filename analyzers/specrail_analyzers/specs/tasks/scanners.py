"""The scanners that read task lists, and the requirements that a feature's tasks deliver."""

from functools import partial

from specrail_analyzers.languages.markdown import MarkdownDocument
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects import read_document
from specrail_analyzers.specs.dialects.document import compute_section_ends
from specrail_analyzers.specs.grammar import get_grammar
from specrail_analyzers.specs.tasks.model import Checkbox, TaskList
from specrail_analyzers.specs.tasks.paths import is_story_list, is_task_file
from specrail_analyzers.text import LineIndex
from specrail_analyzers.workspace.file_source import Scanner

# Most runs find every task list in the cache, and need not compile the parser's patterns.
lazy from specrail_analyzers.specs.tasks import parser, stories

# A checkbox before an ID, or on a numbered criterion.
_CHECKBOX_ON_DEFINITION = compile_lazily(
    rb"\[[ xX~-]\](?:(?<=\d[.)] \[.\])|[ \t]++[*_`\[]*+(?:[A-Z][\w-]{0,40}\d|\d++\.\d))"
)


def _scan_task_list(path: str, source: bytes) -> TaskList | None:
    if is_story_list(path):
        return stories.parse_stories(path, source)
    has_tasks = is_task_file(path) or _CHECKBOX_ON_DEFINITION.search(source)
    return parser.parse_task_list(source) if has_tasks else None


def _scan_checkboxes(path: str, source: bytes) -> list[Checkbox]:
    if is_story_list(path):
        return [task.checkbox for task in stories.parse_stories(path, source).tasks]
    return parser.parse_checkboxes(source)


def _scan_delivered_ids(path: str, source: bytes, custom_pattern: str | None) -> frozenset[str]:
    """Return the IDs that the spec defines, except those that an OpenSpec delta removes."""
    markdown = MarkdownDocument(source)
    get_line = LineIndex(markdown.source).get_line_number
    removed_lines = {
        line
        for heading, end in compute_section_ends(markdown).items()
        if markdown.get_title(heading).upper().startswith(("REMOVED ", "RENAMED "))
        for line in range(get_line(heading.start), get_line(end - 1) + 1)
    }
    document = read_document(path, markdown, get_grammar(custom_pattern))
    return frozenset(d.id for d in document.definitions if d.span.line not in removed_lines)


TASK_LIST_SCANNER = Scanner("task-lists", _scan_task_list)
CHECKBOX_SCANNER = Scanner("task-checkboxes", _scan_checkboxes)


def create_delivered_id_scanner(custom_pattern: str | None) -> Scanner[frozenset[str]]:
    scan = partial(_scan_delivered_ids, custom_pattern=custom_pattern)
    return Scanner("delivered-ids", scan, custom_pattern)
