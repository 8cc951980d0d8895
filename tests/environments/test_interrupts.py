"""Ctrl-C ends a Python call that waits for the daemon, wherever it waits."""

import os
import signal
import subprocess
import sys

import pytest

WAITS = """
import signal, sys, threading, weft
if sys.argv[1] == "elsewhere":  # another thread takes the signal, so the one that waits is not woken by it
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGUSR1, lambda *_: print("handled", flush=True))
try:
    weft.compile({"src": {"dtype": "u8", "shape": [5]}}, target="host", timeout=3600)
except KeyboardInterrupt:
    print("interrupted", flush=True)
"""


@pytest.mark.parametrize("where", ["here", "elsewhere"])
@pytest.mark.parametrize("stage", ["compile", "start"])
def test_ctrl_c(stage, where, tmp_path):
    """What the call waits for never ends, so it returns only if it is interrupted."""
    os.mkfifo(tmp_path / "never")
    compiler = tmp_path / "c++"
    compiler.write_text(f"#!/bin/sh\nread line <{tmp_path}/never\n")
    compiler.chmod(0o700)
    environment = {**os.environ, "WEFT_HOST_CXX": str(compiler), "WEFT_COMPILE_TIMEOUT": "1h"}
    if stage == "start":  # the daemon reads this file before it answers
        environment |= {"WEFT_REMOTE": "redis://unused", "WEFT_REMOTE_SECRET_FILE": str(tmp_path / "never")}
    command = [sys.executable, "-c", WAITS, where]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as client:
        try:
            with open(tmp_path / "never", "w"):  # which waits for its reader
                client.send_signal(signal.SIGUSR1)
                assert client.stdout.readline() == "handled\n", "a handler that raises nothing ends no call"
                client.send_signal(signal.SIGINT)
                assert client.communicate(timeout=300)[0] == "interrupted\n"
        finally:
            client.kill()
