"""JSON-RPC error replies for the requests that pygls would drop, leaving the client to wait for ever."""

from dataclasses import dataclass
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import LanguageServerProtocol

_Codes = types.ErrorCodes


@dataclass(frozen=True)
class _Malformed:
    fields: dict[str, Any]


class AnsweringProtocol(LanguageServerProtocol):
    _initialized = False

    def structure_message(self, data: dict[str, Any]) -> Any:
        try:
            return super().structure_message(data)
        except JsonRpcException:
            if "id" in data and "method" in data:
                return _Malformed(data)
            raise

    def handle_message(self, message: Any) -> None:
        method = getattr(message, "method", None)
        self._initialized |= method == types.INITIALIZE
        if isinstance(message, _Malformed):
            self._refuse_malformed(message.fields["id"], message.fields["method"])
        elif isinstance(message, dict) or getattr(message, "jsonrpc", None) != self.VERSION:
            given = message.get("id") if isinstance(message, dict) else getattr(message, "id", None)
            self._refuse(given, _Codes.InvalidRequest, "This is not a JSON-RPC 2.0 message")
        elif method and hasattr(message, "id") and self._shutdown:
            self._refuse(message.id, _Codes.InvalidRequest, "The server has been shut down")
        elif self._initialized or method == types.EXIT:
            super().handle_message(message)
        elif method and hasattr(message, "id"):
            self._refuse(message.id, _Codes.ServerNotInitialized, "The first request must be `initialize`")

    def _refuse_malformed(self, request: Any, method: object) -> None:
        if isinstance(method, str) and self.get_message_type(method):
            self._refuse(request, _Codes.InvalidParams, f"The parameters are not those of {method}")
        else:
            self._refuse(request, _Codes.MethodNotFound, f"There is no method {method}")

    def _refuse(self, request: Any, code: types.ErrorCodes, message: str) -> None:
        self._send_data({"jsonrpc": self.VERSION, "id": request, "error": {"code": code, "message": message}})
