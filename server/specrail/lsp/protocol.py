"""Corrects pygls where it deviates from the specification, with a wrong error or no response."""

from concurrent.futures import Future
from enum import Enum, EnumType
from typing import Any, NamedTuple

from cattrs import Converter
from lsprotocol import types
from lsprotocol.converters import get_converter
from lsprotocol.types import ErrorCodes
from pygls.exceptions import JsonRpcException
from pygls.protocol import JsonRPCResponseMessage, LanguageServerProtocol, lsp_method


class _InvalidMessage(NamedTuple):
    """A message whose parameters or result do not match their schema."""

    data: dict[str, Any]
    error: types.ResponseError


class StrictProtocol(LanguageServerProtocol):
    # pygls sets its own flag only after the shutdown has completed.
    _is_closing = False

    def send_error(self, request_id: Any, code: ErrorCodes, reason: str) -> None:
        # pygls would omit a null `id`.
        error = types.ResponseError(code, reason)
        self._send_data({"jsonrpc": self.VERSION, "id": request_id, "error": error})

    def notify_json(self, method: str, params: dict[str, Any]) -> None:
        """Send a standard notification whose `params` are already plain JSON."""
        self._send_data({"jsonrpc": self.VERSION, "method": method, "params": params})

    def structure_message(self, data: dict[str, Any]) -> Any:
        # pygls calls this for each JSON object in a message, and treats `params` as required.
        if "jsonrpc" not in data:
            return data
        if "method" in data and not self.get_message_type(str(data["method"])):
            data["params"] = data.get("params") or {}
        try:
            return super().structure_message(data)
        except JsonRpcException as error:
            return _InvalidMessage(data, error.to_response_error())

    def handle_message(self, message: Any) -> None:
        if isinstance(message, _InvalidMessage):
            self._handle_invalid_message(*message)
        elif getattr(message, "jsonrpc", None) != self.VERSION:
            self.send_error(None, ErrorCodes.InvalidRequest, "The message is not JSON-RPC 2.0.")
        elif error := self._validate_message(message):
            if hasattr(message, "id"):
                self.send_error(message.id, *error)
        else:
            self._is_closing |= getattr(message, "method", None) == types.SHUTDOWN
            super().handle_message(message)

    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> Any:
        """Skip the update of pygls's own copy of the document. `TextBuffer` replaces it."""
        yield self.fm.features[types.TEXT_DOCUMENT_DID_CHANGE], (params,), None

    def _validate_message(self, message: Any) -> tuple[ErrorCodes, str] | None:
        method, is_initialized = getattr(message, "method", None), self._workspace is not None
        if method in (None, types.EXIT):
            return None
        if self._is_closing:
            return ErrorCodes.InvalidRequest, "The server has been shut down."
        if method == types.INITIALIZE and is_initialized:
            return ErrorCodes.InvalidRequest, "The server is initialized already."
        if method != types.INITIALIZE and not is_initialized:
            return ErrorCodes.ServerNotInitialized, "The first request must be initialize."
        if str(method).startswith("specrail/") and not isinstance(message.params, dict):
            return ErrorCodes.InvalidParams, "The parameters must be an object."
        return None

    def _handle_invalid_message(self, data: dict[str, Any], error: types.ResponseError) -> None:
        """Send `error` to the side that awaits a response. pygls has already logged it."""
        if "id" in data and "method" in data:
            self._send_response(data["id"], error=error)
        elif "id" in data:
            self._handle_response(data["id"], error=error)

    def _serialize_message(self, data: Any) -> Any:
        # The results of `specrail/*` requests are plain JSON, which the converter is slow to
        # traverse.
        if isinstance(data, JsonRPCResponseMessage):
            return {"jsonrpc": data.jsonrpc, "id": data.id, "result": data.result}
        return self._converter.unstructure(data)

    def _check_handler_result(self, future: Future[Any]) -> None:
        super()._check_handler_result(future)
        # pygls never removes the entry of a handled notification.
        for name in [name for name, pending in self._request_futures.items() if pending.done()]:
            del self._request_futures[name]


def create_lenient_converter() -> Converter:
    """Return a converter that accepts unknown enum values, which a later LSP version may add."""

    def structure_enum(value: object, enum_type: type[Enum]) -> object:
        return next((enum_member for enum_member in enum_type if enum_member.value == value), value)

    converter = get_converter()
    for enum_type in types.ALL_TYPES_MAP.values():
        if isinstance(enum_type, EnumType):
            converter.register_structure_hook(enum_type, structure_enum)
    return converter
