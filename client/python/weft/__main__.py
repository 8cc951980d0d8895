"""The `weft` and `weftd` commands, which hand over to the programs inside the package."""

import os
import signal
import sys
from typing import NoReturn

from ._service import PACKAGES, PROGRAMS


def _become(program: str) -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited
    os.execve(PROGRAMS / program, [program, *sys.argv[1:]], {"WEFT_PYTHON_PATH": PACKAGES, **os.environ})


def weft() -> NoReturn:
    _become("weft")


def weftd() -> NoReturn:
    _become("weftd")


if __name__ == "__main__":
    weft()
