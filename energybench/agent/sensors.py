"""Read one of the device's own files, or the output of one of its commands."""

import errno
import os
import subprocess
from collections.abc import Sequence

MAX_TEXT_BYTES = 1 << 16
_COMMAND_TIMEOUT_S = 5


def read_text(path: str) -> str:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, MAX_TEXT_BYTES).decode(errors="replace")
    finally:
        os.close(descriptor)


def run_command(command: Sequence[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, timeout=_COMMAND_TIMEOUT_S)
    except subprocess.TimeoutExpired as error:
        raise OSError(errno.ETIMEDOUT, f"{command[0]} did not answer") from error
    if done.returncode:
        output = (done.stderr + done.stdout).decode(errors="replace").strip()[:300]
        raise OSError(errno.EIO, f"{command[0]} ended with status {done.returncode}: {output}")
    return done.stdout[:MAX_TEXT_BYTES].decode(errors="replace")
