"""Completion of the requirement IDs and the feature names in a citation."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from specrail_analyzers.specs.feature_names import find_adjacent_names
from specrail_analyzers.specs.ids import NUMBERED, get_id_prefix
from specrail_analyzers.specs.model import Requirement, Spec
lazy from specrail_analyzers.specs.dialects.notation import Notation
lazy from specrail_analyzers.specs.index import SpecIndex

_TYPED_PREFIX = re.compile(r"[\w.-]*\Z", re.ASCII)
# After these an ID is expected, so any prefix triggers completion. Elsewhere it takes two capitals.
_ID_TRIGGER = re.compile(
    r"""(?:\b(?:spec|depends|validates):\W*|spec\((?:["'][^"']*["'], *)*["'])\Z""", re.IGNORECASE
)
_FEATURE_TRIGGER = re.compile(r"\b(?:Spec|Feature:?|feature:)[*` ]* \Z")
_FEATURE_BEFORE_ID = re.compile(r"(?<![\w./-])([\w.-]+(?:/[\w.-]+)*)/\Z")
_NUMBER_TRIGGER = re.compile(r"Req\w*\W{1,4}(?:[\d.]+, *)*\Z")


class IdCompletion(NamedTuple):
    requirement: Requirement
    # The ID, qualified with its feature if the position does not determine the feature.
    text: str


class FeatureCompletion(NamedTuple):
    spec: Spec
    # Its name, followed by a slash if an ID is expected next.
    text: str
    # The part of the name that starts with the typed text.
    matched_text: str


def complete_feature(index: SpecIndex, path: str, line_prefix: str) -> list[FeatureCompletion]:
    """Return the features that have a word which starts with the end of `line_prefix`."""
    line_prefix = line_prefix[-200:]
    typed_prefix = _TYPED_PREFIX.search(line_prefix)[0]  # type: ignore[index]
    preceding_text = line_prefix.removesuffix(typed_prefix)
    is_label = bool(_FEATURE_TRIGGER.search(preceding_text))
    is_expected = is_label or bool(_ID_TRIGGER.search(preceding_text))
    # Elsewhere only a hyphen after a word distinguishes a name from an identifier or a number.
    if not is_expected and ("-" not in typed_prefix[1:] or preceding_text.endswith("/")):
        return []
    features, completions = index.catalog.features, []
    word_start = re.compile(
        f"{'(?<![^/_-])' if is_expected else '^'}{re.escape(typed_prefix.lower())}.*"
    )
    names = {scope: features.get_qualifier(scope, path) for scope in features.scopes}
    matches = {s: match for s, name in names.items() if (match := word_start.search(name.lower()))}
    specs = {spec.scope: spec for spec in reversed(index.catalog.get_specs())} if matches else {}
    for scope, match in matches.items():
        if scope in specs:
            text = names[scope] if is_label else f"{names[scope]}/"
            completions.append(FeatureCompletion(specs[scope], text, match[0]))
    return completions


def _iter_item_completions(
    index: SpecIndex, notation: Notation, namespace: str | None, typed_prefix: str
) -> Iterator[IdCompletion]:
    for requirement in index.catalog:
        definition = requirement.definition
        if (
            definition.notation == notation.name
            and namespace in (None, definition.namespace)
            and requirement.id.upper().startswith(typed_prefix.upper())
            and not requirement.is_retired
        ):
            yield IdCompletion(requirement, notation.format_completion(definition))


def _complete_qualified_id(
    index: SpecIndex, path: str, qualifier: re.Match[str], typed_prefix: str
) -> list[IdCompletion]:
    """Return the IDs of the feature that `qualifier` names, as in `002-mail/`."""
    if not (scopes := index.catalog.features.resolve_names([qualifier[1].lower()], path)):
        return []
    # Kiro's numbers and OpenSpec's headings follow a feature's name only in a `spec:` tag.
    is_tag = bool(_ID_TRIGGER.search(qualifier.string, 0, qualifier.start()))
    return [
        IdCompletion(requirement, requirement.id)
        for requirement in index.catalog
        if requirement.spec.scope in scopes
        and requirement.id.upper().startswith(typed_prefix.upper())
        and not requirement.is_retired
        and (is_tag or not (requirement.is_heading or get_id_prefix(requirement.id) == NUMBERED))
    ]


def complete_id(index: SpecIndex, path: str, line_prefix: str) -> tuple[str, list[IdCompletion]]:
    """Return the partial ID at the end of `line_prefix`, and its completions."""
    line_prefix = line_prefix[-200:]
    for notation in index.notations:
        if match := notation.completion_pattern and notation.completion_pattern.search(line_prefix):
            namespace = match.groupdict().get("namespace")
            partial_id = match[match.re.groups]
            if items := list(_iter_item_completions(index, notation, namespace, partial_id)):
                return partial_id, items
    typed_prefix = _TYPED_PREFIX.search(line_prefix)[0]  # type: ignore[index]
    preceding_text = line_prefix.removesuffix(typed_prefix)
    expects_id = bool(_ID_TRIGGER.search(preceding_text))
    expects_number = bool(_NUMBER_TRIGGER.search(preceding_text))
    features = index.catalog.features
    if (qualifier := _FEATURE_BEFORE_ID.search(preceding_text)) and (
        qualified := _complete_qualified_id(index, path, qualifier, typed_prefix)
    ):
        return typed_prefix, qualified
    if not (expects_id or expects_number or (len(typed_prefix) > 1 and typed_prefix[:2].isupper())):
        return typed_prefix, []
    preceding_bytes = preceding_text.encode()
    scopes = features.resolve_names(
        find_adjacent_names(preceding_bytes, 0, len(preceding_bytes), len(preceding_bytes)), path
    )
    scopes = scopes or {features.find_enclosing_scope(path) or ""}
    completions = []
    for requirement in index.catalog:
        if not requirement.id.upper().startswith(typed_prefix.upper()) or requirement.is_retired:
            continue
        is_numbered = get_id_prefix(requirement.id) == NUMBERED
        if requirement.spec.scope in scopes or requirement.spec.scope is None:
            if is_numbered == expects_number:
                completions.append(IdCompletion(requirement, requirement.id))
        elif (expects_id or not is_numbered) and not (
            expects_number or preceding_text.endswith("/")
        ):
            completions.append(IdCompletion(requirement, requirement.citation))
    return typed_prefix, sorted(
        completions, key=lambda completion: completion.text != completion.requirement.id
    )
