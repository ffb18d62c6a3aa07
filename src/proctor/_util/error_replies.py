"""Finds a provider's reply in a client's exception, and the error in that reply.

The clients share no base class, so this goes by the attributes and names that they have in common.
"""

import contextlib
import re
import traceback
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .classes import class_names

_MAX_TEXT = 20_000
_CODE_FIELDS = ("code", "Code", "status", "type", "__type")
_CODES = {
    400: "invalid_request_error invalid_argument validationexception",
    401: "authentication_error unauthenticated unrecognizedclientexception expiredtokenexception",
    403: "permission_error permission_denied accessdeniedexception",
    404: "not_found_error not_found resourcenotfoundexception",
    429: "rate_limit_error rate_limit_exceeded too_many_requests resource_exhausted throttlingexception "
    "servicequotaexceededexception modelnotreadyexception",
    500: "server_error api_error internal_error internal_server_error internal timeout_error deadline_exceeded "
    "overloaded_error server_is_overloaded service_unavailable_error unavailable internalserverexception "
    "serviceunavailableexception modeltimeoutexception modelerrorexception modelstreamerrorexception",
}
_STATUS_BY_CODE = {code: status for status, codes in _CODES.items() for code in codes.split()}


class ErrorReply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: object


class ErrorSummary(NamedTuple):
    """What a failed reply says."""

    status: int
    """The status that it stands for: an error inside a stream comes with 200, and AWS can throttle with 400."""
    text: str
    """In lower case."""

    @classmethod
    def read(cls, status: int, headers: Mapping[str, str], body: object) -> "ErrorSummary":
        error = _error_in(body, is_certain=status >= 400)
        codes = [headers.get("x-amzn-errortype", "").partition(":")[0], *_codes(error)]
        codes = [code.lower() for code in codes if code not in ("", "error")]
        text = " ".join([*codes, str(error or "")[:_MAX_TEXT].lower()])
        if status in (400, 424):
            status = _status_of([code for code in codes if code.endswith("exception")]) or status
        elif status < 400 and codes:
            status = _status_of(codes) or 400
        elif status < 400 and error:  # The request was accepted, and nothing says that it was at fault.
            status = 500
        return cls(status, text)


def _error_in(body: object, *, is_certain: bool) -> object:
    if isinstance(body, list):
        return _error_in(body[0], is_certain=is_certain) if body else None
    if not isinstance(body, Mapping):
        return body if isinstance(body, str) else None
    for field in ("error", "Error"):
        if body.get(field):
            return body if is_certain and isinstance(body[field], str) else body[field]
    for field, value in body.items():
        if str(field).endswith("Exception"):  # An event of a Bedrock stream.
            return {"code": field, "message": value}
        if field in ("response", "choices") and isinstance(value, Mapping | list):
            return _error_in(value, is_certain=is_certain)
    return body if is_certain or body.get("code") or isinstance(body.get("message"), str) else None


def _codes(error: object) -> list[str]:
    if not isinstance(error, Mapping):
        return []
    return [str(error[field]).rpartition("#")[2] for field in _CODE_FIELDS if error.get(field)]


def _status_of(codes: list[str]) -> int | None:
    for code in codes:
        if re.fullmatch(r"[45]\d\d", code):
            return int(code)
        if code in _STATUS_BY_CODE:
            return _STATUS_BY_CODE[code]
    return None


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, and then those that it was raised from."""
    for _ in range(10):
        yield error
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        elif error.__cause__ is not None:
            error = error.__cause__
        else:
            return


def message_of(error: BaseException) -> str:
    return " ".join(part for part in error.args if isinstance(part, str))


def http_status(error: BaseException) -> int | None:
    """The status with which a request was refused."""
    if isinstance(error, SystemExit):  # Its `code` is an exit code.
        return None
    response = getattr(error, "response", None)
    candidates = (
        getattr(error, "status_code", None),
        getattr(response, "status_code", None),
        getattr(error, "code", None),
        getattr(error, "status", None),
        _aws_metadata(response).get("HTTPStatusCode"),
    )
    return next((status for status in candidates if isinstance(status, int) and 400 <= status < 600), None)


def reply_in(error: BaseException) -> ErrorReply | None:
    if status := http_status(error):
        return ErrorReply(status, _headers(error), _body(error) or message_of(error))
    body = _error_after_200(error)
    return ErrorReply(200, {}, {"error": _error_in(body, is_certain=True)}) if body else None


def _error_after_200(error: BaseException) -> object:
    library = type(error).__module__.partition(".")[0]
    if library == "ollama" and hasattr(error, "status_code"):
        return getattr(error, "error", None)
    if class_names(error) & {"APIError", "EventStreamError"} and "APIResponseValidationError" not in class_names(error):
        return _body(error)
    if type(error) is ValueError and error.args and _raised_in(error).startswith("langchain_openai."):
        return _error_in_value(error.args[0])
    return None


def _error_in_value(value: object) -> object:
    """ChatOpenAI raises the error in a reply as a ValueError: of a dict, of the SDK's object, or of either as text."""
    if isinstance(value, Mapping):
        return value
    code = re.match(r"(?:ResponseError\(|\{')?code(?:='|': ')(\w+)|([a-z]+_[a-z_]+): ", str(value))
    return code and {"code": code[1] or code[2], "message": str(value)}


def _raised_in(error: BaseException) -> str:
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return str(modules[-1]) if modules else ""


def _body(error: BaseException) -> object:
    response = getattr(error, "response", None)
    for body in (getattr(error, "body", None), getattr(error, "details", None), response):
        if body and isinstance(body, Mapping | list | str):
            return body
    # Only from a response that is over, as reading any other could block.
    if getattr(response, "is_closed", False) or getattr(getattr(response, "raw", None), "closed", False):
        with contextlib.suppress(RuntimeError, OSError):
            return f"{message_of(error)} {getattr(response, 'text', '')}"
    return None


def _headers(error: BaseException) -> dict[str, str]:
    response = getattr(error, "response", None)
    headers = getattr(response, "headers", None) or getattr(error, "headers", None)
    items = getattr(headers or _aws_metadata(response).get("HTTPHeaders"), "items", tuple)
    return {str(name).lower(): str(value) for name, value in items()}


def _aws_metadata(response: object) -> Mapping[str, object]:
    metadata = response.get("ResponseMetadata") if isinstance(response, Mapping) else None
    return metadata if isinstance(metadata, Mapping) else {}
