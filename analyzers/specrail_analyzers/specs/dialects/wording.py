"""Derives a requirement's title and the digest of its wording from its Markdown."""

import re
from binascii import crc32
from functools import lru_cache

from specrail_analyzers.languages.markdown_text import (
    to_effective_text,
    to_plain_text,
    to_title_text,
)
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.ids import ID, ID_START, is_false_positive_id

_MAX_TITLE_LENGTH = 100
_MAX_TITLE_SOURCE_LENGTH = 1000
# A field name in front of the text, which is the same for every requirement.
_LABEL = compile_lazily(
    r"(?:#++ *+)?\**+(?i:user story|description|requirement|statement)"
    r"(?:\**+ ?(?::|：)\**+\s*+|\**+ *+\n\s*+)(?=\S)"
)
# A subheading that opens a definition, such as "Acceptance Criteria", is not its title.
_SUBHEADING = compile_lazily(r"#{2,6} [^\n]*+\s*+(?:(?:\d++[.)]|[-*+]) ++)?")
_ANY_LABEL = compile_lazily(r"\*\*[^*\n]{1,40}?(?:(?::|：)\*\*|\*\* ?(?::|：))\s*+(?=\S)")
# The bold keyword of an EARS or Gherkin sentence is not a title.
_BOLD_TITLE = compile_lazily(
    r"\*\*(?!(?i:when|if|while|where|given|the|as an?)\*\*)((?:`[^`]*+`|.)+?)\*\*(?!\*)", re.DOTALL
)
_BLANK_LINE = compile_lazily(r"\n\s*\n")
_FIRST_SENTENCE = compile_lazily(
    r"(?:\b(?:(?i:e\.g|i\.e|vs|cf|approx|incl|excl|z\.b)\.|U\.S\.|(?:etc|max|min|No)\.(?= [^A-Z]))"
    r"|\w++|[^.。(\w]++|\([^()]*+\)|\(|\.(?! ))*+"
)

_STATUS_LINE = r"^[\s*>-]*(?i:status|state|owner|priority)\W{0,3}:.*"
_METADATA = compile_lazily(rf"{_STATUS_LINE}|(?<![\w\]])\[[ xX]\](?!\()", re.MULTILINE)
_ID = compile_lazily(rf"(?=[A-Z]){ID_START}{ID}")
_SPACE_BETWEEN_IDEOGRAPHS = compile_lazily(r"(?<=[\u3000-\u9fff])\s++(?=[\u3000-\u9fff])")
# Letter case is significant only in a unit, as in Mb and MB, or mW and MW.
_CASE_SENSITIVE_UNIT = compile_lazily(r"\d\s*+([KkMGT]i?[Bb](?:ps)?|[mM](?:W|Wh|V|Hz))\b")
# Words, numbers, signs, negations, operators and unit symbols. Other punctuation is style.
_SIGNIFICANT_TOKEN = compile_lazily(
    r"\d++(?:[.,:]\d++)*+|\w++|[<>=%+/&^~$¢-¥¬°±×÷‰\u20a0-\u20bf\u2103\u2109\u2200-\u22ff]"
    r"|\|\||!(?==)|(?<![\w!?)])!(?=[\w(!])|(?<![\w.)])\.(?=\d)|(?<!\*)\*(?!\*)"
    r"|(?<![\w)\]%-])(?:--?(?=[\w.$€£])|–(?=\d))"
)

_LEGACY_MARKUP = compile_lazily(
    r"<!--.*?(?:-->|$)|\]\([^()]*+\)|</?\w[^<>]*+>|\s\{#[^{}]*+\}|[*`\[\]]"
)
_LEGACY_EXCLUSIONS = rf"(?m){_STATUS_LINE}|\]\([^()]*\)|\[[ xX]\]|{ID_START}{ID}"


# Cached, because a keystroke changes only one of a spec's requirements.
@lru_cache(maxsize=10_000)
def extract_title(
    title_source: str, text: str, *, is_struck_out: bool, skips_any_label: bool
) -> str:
    """Return `title_source` as text, or else the leading bold span or first sentence of `text`.

    With `skips_any_label`, a bold span with a colon is a field name in any language.
    """
    render = to_plain_text if is_struck_out else to_title_text
    if title_source and (title := render(title_source)):
        return title
    text = text[:_MAX_TITLE_SOURCE_LENGTH]
    if not _LABEL.match(text) and (subheading := _SUBHEADING.match(text)):
        text = text[subheading.end() :]
    if label := _LABEL.match(text) or (_ANY_LABEL.match(text) if skips_any_label else None):
        text = text[label.end() :]
    if not label and (bold := _BOLD_TITLE.match(text)):
        return _shorten_title(render(bold[1]))
    sentence = _FIRST_SENTENCE.match(render(_BLANK_LINE.split(text, 1)[0]))
    return _shorten_title(sentence[0] if sentence else "")


@lru_cache(maxsize=10_000)
def compute_digest(title_source: str, text: str, *, starts_inline: bool) -> str:
    """Return a digest that wrapping, emphasis, checkboxes and renamed IDs do not change."""
    if ":" in text or "[" in text:
        text = _METADATA.sub("", text)
    wording = to_effective_text(text, starts_inline=starts_inline)
    if title_source:
        wording = f"{to_effective_text(title_source, starts_inline=True)} {wording}"
    wording = _ID.sub(lambda match: match[0] if is_false_positive_id(match[0]) else " ", wording)
    if not wording.isascii():
        wording = _SPACE_BETWEEN_IDEOGRAPHS.sub("", wording).replace("\N{MINUS SIGN}", "-")
    tokens = _SIGNIFICANT_TOKEN.findall(wording.lower()) + _CASE_SENSITIVE_UNIT.findall(wording)
    # The initial value 1 keeps this digest distinct from the legacy digest of a similar wording.
    return f"{crc32(' '.join(tokens).encode(), 1):08x}"


def compute_legacy_digest(title_source: str, text: str) -> str:
    """Return the digest in the `holds` notes of release 72a77f0. It ignores most symbols."""
    wording = re.sub(_LEGACY_EXCLUSIONS, "", f"{_strip_legacy_markup(title_source)}\n{text}")
    words = re.findall(r"\w+|[<>=≤≥%+]", wording.lower())
    return f"{crc32(' '.join(words).replace('_', '').encode()):08x}"


def compute_legacy_title(title_source: str, text: str) -> str:
    """Return the title in the tasks that release 72a77f0 stored."""
    if title := _strip_legacy_markup(title_source):
        return title
    pattern = r"\*\*(.+?)\*\*|(.+?)(?:\.\s|。|\n\s*\n|\Z)"
    match = re.match(pattern, text[:_MAX_TITLE_SOURCE_LENGTH], re.DOTALL)
    return _shorten_title(_strip_legacy_markup(match[1] or match[2])) if match else ""


def _strip_legacy_markup(markdown: str) -> str:
    return " ".join(_LEGACY_MARKUP.sub("", markdown).replace("\\|", "|").split())


def _shorten_title(title: str) -> str:
    title = title.rstrip(".:")
    if len(title) > _MAX_TITLE_LENGTH:
        return title[:_MAX_TITLE_LENGTH].rsplit(" ", 1)[0] + "…"
    return title
