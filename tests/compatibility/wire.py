"""A plain client of protocol version 1."""

import json
import os
import socket
from typing import Any

Json = dict[str, Any]


def call(method: str, **fields: Any) -> Json:
    """The reply, which must be a success. A code object that follows it is left unread."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ["WEFT_SOCKET"])
        connection.sendall(json.dumps({"method": method, **fields}).encode() + b"\n")
        with connection.makefile("rb") as stream:
            reply: Json = json.loads(stream.readline())
    assert reply["ok"], f"{method} {fields}: {reply['error']}"
    return reply


def buffers_of(launch: Json) -> list[list[Any]]:
    """What a client binds its pointers by."""
    fields = "name", "dtype", "read", "written", "table"
    return [[each[field] for field in fields] for each in launch["arguments"] if each["kind"] == "buffer"]
