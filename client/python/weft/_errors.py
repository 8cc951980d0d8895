"""libweft's errors as exceptions."""

from typing import NoReturn

WAIVABLE = "the check can be waived"  # how libweft ends its refusal of buffers that overlap


class Error(Exception):
    """A failure. `code` is its name in the protocol, and `path` the request's field at fault, or empty."""

    def __init__(self, code: str, path: str, message: str) -> None:
        super().__init__(code, path, message)
        self.code, self.path, self.message = code, path, message
        self.where = path  # in the caller's terms, where weft wrote the request

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message


class RequestError(Error, ValueError):
    """The request, a variable's value or a buffer breaks a rule. Nothing was written."""


Error.__module__ = RequestError.__module__ = "weft"


def raise_error(code: str, path: bytes, message: bytes) -> NoReturn:
    """Called from C."""
    kind = RequestError if code in ("invalid_request", "invalid_argument") else Error
    raise kind(code, path.decode(errors="replace"), message.decode(errors="replace"))
