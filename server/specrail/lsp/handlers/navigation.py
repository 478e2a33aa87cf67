"""Go to definition or implementation, find references, document links, and symbols."""

from itertools import islice

from lsprotocol import types

from specrail.lsp.server import Server
from specrail.lsp.session import RequestContext
lazy from specrail_analyzers.api import Requirement

# A kind from the initial LSP version, which every client supports.
_SYMBOL_KIND = types.SymbolKind.Constant
_MAX_SYMBOL_COUNT = 500


def register(server: Server) -> None:
    server.register_query(types.TEXT_DOCUMENT_DEFINITION, _find_definition)
    server.register_query(types.TEXT_DOCUMENT_IMPLEMENTATION, _find_implementations)
    server.register_query(types.TEXT_DOCUMENT_REFERENCES, _find_references)
    server.register_query(types.TEXT_DOCUMENT_DOCUMENT_LINK, _get_links, waits_for_index=True)
    server.register_query(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, _get_symbols, waits_for_index=True)

    @server.feature(types.WORKSPACE_SYMBOL)
    async def find_workspace_symbols(
        params: types.WorkspaceSymbolParams,
    ) -> list[types.SymbolInformation]:
        def search(context: RequestContext) -> list[types.SymbolInformation]:
            matches = islice(context.project.search_requirements(params.query), _MAX_SYMBOL_COUNT)
            return [_to_symbol_information(context, requirement) for requirement in matches]

        sessions = [session for session in server.get_sessions(None) if await session.is_ready()]
        return [symbol for session in sessions for symbol in await session.run_query(search)]


def _find_definition(
    context: RequestContext, path: str, params: types.DefinitionParams
) -> list[types.Location] | None:
    position = context.converter.from_position(path, params.position)
    symbol = context.project.find_symbol_at(path, *position)
    return list(map(context.converter.to_location, symbol.targets)) if symbol else None


def _find_implementations(
    context: RequestContext, path: str, params: types.ImplementationParams
) -> list[types.Location] | None:
    if not (requirement := _find_requirement_at(context, path, params.position)):
        return None
    locations = context.project.find_implementations(requirement)
    return list(map(context.converter.to_location, locations))


def _find_requirement_at(
    context: RequestContext, path: str, position: types.Position
) -> Requirement | None:
    symbol = context.project.find_symbol_at(path, *context.converter.from_position(path, position))
    return symbol.requirements[0] if symbol and len(symbol.requirements) == 1 else None


def _find_references(
    context: RequestContext, path: str, params: types.ReferenceParams
) -> list[types.Location] | None:
    position = context.converter.from_position(path, params.position)
    symbol = context.project.find_symbol_at(path, *position)
    if not symbol or not symbol.requirements:
        return None
    locations = context.project.find_references(
        symbol.requirements, includes_definitions=params.context.include_declaration
    )
    return list(map(context.converter.to_location, locations))


def _get_links(
    context: RequestContext, path: str, params: types.DocumentLinkParams
) -> list[types.DocumentLink]:
    converter = context.converter
    has_tooltips = converter.capabilities.supports_link_tooltips
    return [
        types.DocumentLink(
            converter.to_range(path, symbol.span),
            converter.to_line_uri(symbol.targets[0].path, symbol.targets[0].span.line),
            symbol.requirements[0].title if has_tooltips and symbol.requirements else None,
        )
        for symbol in context.project.iter_symbols(path)
        if len(symbol.targets) == 1 and not symbol.is_definition
    ]


def _get_symbols(
    context: RequestContext, path: str, params: types.DocumentSymbolParams
) -> list[types.DocumentSymbol] | list[types.SymbolInformation]:
    requirements = list(context.project.requirements.iter_deliverable(path))
    if context.converter.capabilities.supports_nested_symbols:
        return _to_document_symbols(context, path, requirements)
    return [_to_symbol_information(context, requirement) for requirement in requirements]


def _to_symbol_information(
    context: RequestContext, requirement: Requirement
) -> types.SymbolInformation:
    location = context.converter.to_location(requirement.location)
    return types.SymbolInformation(
        location, _get_symbol_name(requirement), _SYMBOL_KIND, container_name=requirement.spec.id
    )


def _to_document_symbols(
    context: RequestContext, path: str, requirements: list[Requirement]
) -> list[types.DocumentSymbol]:
    project, converter = context.project, context.converter
    lines = project.files.read_lines(path)
    roots: list[types.DocumentSymbol] = []
    children_by_key: dict[str, list[types.DocumentSymbol]] = {}
    for requirement in requirements:
        span, status = requirement.location.span, project.get_status(requirement)
        last_line = project.find_last_line(requirement)
        end = converter.to_position(path, last_line, len(lines[last_line - 1]) + 1)
        children = children_by_key[requirement.key] = []
        symbol = types.DocumentSymbol(
            _get_symbol_name(requirement),
            _SYMBOL_KIND,
            range=types.Range(types.Position(span.line - 1, 0), end),
            selection_range=converter.to_range(path, span),
            detail=status.summary,
            children=children,
        )
        children_by_key.get(status.parent or "", roots).append(symbol)
    return roots


def _get_symbol_name(requirement: Requirement) -> str:
    name = requirement.title if requirement.is_heading else f"{requirement.id} {requirement.title}"
    # LSP forbids an empty name, and VS Code would discard the whole outline.
    return name.strip() or "Untitled"
