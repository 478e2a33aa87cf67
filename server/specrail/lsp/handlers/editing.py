"""Completion of IDs, feature names and config options, and rename of a requirement."""

from collections.abc import Iterator
from contextlib import contextmanager

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from specrail.lsp.converters import LspConverter
from specrail.lsp.server import Server
from specrail.lsp.session import RequestContext
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import replace_control_characters
lazy from specrail_analyzers.api import ConfigCompletion, IdCompletion

_MAX_COMPLETION_COUNT = 100
_MAX_DOCUMENTATION_LENGTH = 1000


def register(server: Server) -> None:
    options = types.CompletionOptions(trigger_characters=["-"])
    server.register_query(types.TEXT_DOCUMENT_COMPLETION, _complete, options=options)
    server.register_query(types.TEXT_DOCUMENT_PREPARE_RENAME, _prepare_rename, waits_for_index=True)
    server.register_query(types.TEXT_DOCUMENT_RENAME, _rename, waits_for_index=True)


def _complete(
    context: RequestContext, path: str, params: types.CompletionParams
) -> types.CompletionList:
    position = context.converter.from_position(path, params.position)
    if config_completions := context.project.complete_config(path, *position):
        return _to_config_completion_list(context.converter, path, config_completions)
    project, kinds = context.project, types.CompletionItemKind
    span, completions = project.complete_id(path, *position)
    free_id_items = [
        types.CompletionItem(
            identifier,
            kind=kinds.Value,
            detail=f"Next free ID, after {previous_id}" if previous_id else "First ID",
            preselect=rank == 0 or None,
        )
        for rank, (identifier, previous_id) in enumerate(project.complete_free_id(path, span))
    ]
    feature_items = [
        types.CompletionItem(
            text, kind=kinds.Module, detail=replace_control_characters(spec.title), filter_text=word
        )
        for spec, text, word in project.complete_feature(path, *position)
    ]
    id_items = list(map(_to_id_item, completions[: _MAX_COMPLETION_COUNT + 1]))
    # Features precede the IDs that need a qualifier, which can fill the list.
    local_count = sum("/" not in item.label for item in id_items)
    items = [*free_id_items, *id_items[:local_count], *feature_items, *id_items[local_count:]]
    # An empty list is incomplete too: the next character may make the word an ID prefix. It may
    # also select another series, or another word of a feature's name.
    is_incomplete = bool(free_id_items or feature_items) or not (
        0 < len(items) <= _MAX_COMPLETION_COUNT
    )
    del items[_MAX_COMPLETION_COUNT:]
    replaced_range = context.converter.to_range(path, span)
    for rank, item in enumerate(items):
        item.sort_text, item.text_edit = f"{rank:03}", types.TextEdit(replaced_range, item.label)
    return types.CompletionList(is_incomplete, items)


def _to_id_item(completion: IdCompletion) -> types.CompletionItem:
    requirement = completion.requirement
    return types.CompletionItem(
        completion.text,
        kind=types.CompletionItemKind.Reference,
        detail=requirement.title or requirement.label,
        documentation=replace_control_characters(
            requirement.definition.text[:_MAX_DOCUMENTATION_LENGTH]
        ),
        filter_text=requirement.id,
    )


def _to_config_completion_list(
    converter: LspConverter, path: str, completions: list[ConfigCompletion]
) -> types.CompletionList:
    kinds, formats = types.CompletionItemKind, types.InsertTextFormat
    items = []
    for rank, completion in enumerate(completions[:_MAX_COMPLETION_COUNT]):
        snippet = completion.snippet if converter.capabilities.supports_snippets else ""
        replaced_range = converter.to_range(path, completion.span)
        item = types.CompletionItem(
            completion.label,
            kind=kinds.Value if completion.is_value else kinds.Property,
            detail=completion.description.replace("`", "") or None,
            sort_text=f"{rank:03}",
            filter_text=completion.filter_text or None,
            insert_text_format=formats.Snippet if snippet else formats.PlainText,
            text_edit=types.TextEdit(replaced_range, snippet or completion.text),
        )
        items.append(item)
    # A list of values is incomplete, because the server filters the project's module names.
    return types.CompletionList(completions[0].is_value, items)


def _prepare_rename(
    context: RequestContext, path: str, params: types.PrepareRenameParams
) -> types.PrepareRenamePlaceholder | None:
    position = context.converter.from_position(path, params.position)
    with _fail_request_on_error():
        symbol = context.project.find_renamable_symbol(path, *position)
    if not symbol:
        return None
    [requirement] = symbol.requirements
    name = requirement.title if requirement.is_heading else requirement.id
    return types.PrepareRenamePlaceholder(context.converter.to_range(path, symbol.span), name)


def _rename(
    context: RequestContext, path: str, params: types.RenameParams
) -> types.WorkspaceEdit | None:
    position = context.converter.from_position(path, params.position)
    with _fail_request_on_error():
        if not (symbol := context.project.find_renamable_symbol(path, *position)):
            return None
        edit = context.project.compute_rename_edits(symbol.requirements[0], params.new_name)
        if edit.moved_paths and not context.converter.capabilities.supports_file_rename:
            raise SpecrailError(
                f"This ID is the name of {min(edit.moved_paths)}, and this editor does not let a "
                "language server rename files. Nothing was changed."
            )
    return context.converter.to_workspace_edit(*edit)


@contextmanager
def _fail_request_on_error() -> Iterator[None]:
    """Convert a `SpecrailError` to a `RequestFailed` response, which the editor displays."""
    try:
        yield
    except SpecrailError as error:
        raise JsonRpcException(str(error), types.LSPErrorCodes.RequestFailed) from None
