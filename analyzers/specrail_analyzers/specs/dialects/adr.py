"""Architecture decision records. A record can be cited as ADR-0007, and is not deliverable."""

from specrail_analyzers.languages.markdown import MarkdownDocument
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import (
    DefinitionPriority,
    Document,
    RawDefinition,
    find_title_heading,
    make_document,
)
from specrail_analyzers.specs.ids import LOCALLY_NUMBERED_PREFIXES, get_id_prefix
from specrail_analyzers.text import decode
from specrail_analyzers.workspace.discovery import get_file_name

_TITLE_ID = compile_lazily(r"[*\[]*+(ADR-?\d++)(?![\w-])[*\]]*+[ \t]*+(?:[:.-]|—|–)?".encode())
# The number in a title such as `7. Use queues` or `ADR 7: Use queues`.
_TITLE_NUMBER = compile_lazily(r"(?:(?:ADR )?\d++[ \t]*+(?:[:.-]|—|–)[ \t])?".encode())
# A name that starts with a date has no number.
_FILE_NUMBER = compile_lazily(r"(?i:adr[-_ ]?)?(\d{1,5})(?!\d|-\d\d-\d\d)")


def read(path: str, markdown: MarkdownDocument, raw_definitions: list[RawDefinition]) -> Document:
    name, heading = get_file_name(path).rpartition(".")[0], find_title_heading(markdown)
    # A record that lists FR-001 quotes a feature's requirement.
    raw_definitions = [
        d
        for d in raw_definitions
        if not d.is_inferred and get_id_prefix(d.id) not in LOCALLY_NUMBERED_PREFIXES
    ]
    if heading and not any(d.block == heading for d in raw_definitions):
        source, body = markdown.source, (heading.end, len(markdown.source))
        if title_id := _TITLE_ID.match(source, heading.start):
            title = markdown.get_line_suffix(heading, title_id.end())
            raw_definitions.append(
                RawDefinition(decode(title_id[1]), title_id.span(1), heading, body, title)
            )
        elif (number := _FILE_NUMBER.match(name)) and (
            title_number := _TITLE_NUMBER.match(source, heading.start)
        ):
            title = markdown.get_line_suffix(heading, title_number.end())
            id_range = (heading.start, heading.start)
            raw_definitions.append(
                RawDefinition(f"ADR-{number[1]}", id_range, heading, body, title)
            )
    mentioned = [d._replace(priority=DefinitionPriority.MENTIONED) for d in raw_definitions]
    return make_document("adr", markdown, mentioned, name)
