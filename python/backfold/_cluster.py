"""Both ends of a build on a cluster, whatever schedules it: the driver's conversation, and one task."""

import json
import os
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, Any, TypedDict

from ._process import BackfoldError, environment, finish, program

#: The task that a frame is for, its channel, and the length of its body.
HEAD = struct.Struct("<III")
REPORTS = 0

Frame = tuple[int, int, bytes]


class Step(TypedDict):
    order: str
    name: str
    tasks: int
    #: Each is the number of an earlier step, and one of its channels.
    inputs: list[tuple[int, int]]
    #: Whether a later step may read its output.
    is_read: bool
    #: Whether no later step reads the output of an earlier one.
    is_last_use: bool


def drive(arguments: Sequence[str], spec: str, run: Callable[[Step], Iterable[bytes]]) -> dict[str, Any]:
    """Have `run` do each step and give its tasks' reports in order. Returns the manifest."""
    theirs, ours = os.pipe()
    command = [program(), "drive", f"--answers=/dev/fd/{theirs}", *arguments]
    with tempfile.TemporaryFile() as said, tempfile.TemporaryFile() as text:
        text.write(spec.encode())
        text.seek(0)
        streams: dict[str, Any] = {"stdin": text, "stdout": subprocess.PIPE, "stderr": said, "pass_fds": [theirs]}
        # Should a step fail, the pipe is closed first, and at that the driver clears up and ends.
        with subprocess.Popen(command, env=environment(), **streams) as driver, open(ours, "wb") as answers:
            os.close(theirs)
            assert driver.stdout
            while (line := driver.stdout.readline()).startswith(b'{"order"'):
                answers.write(b"[" + b",".join(run(json.loads(line))) + b"]\n")
                answers.flush()
            result = line + driver.stdout.read()
        said.seek(0)
        return finish(subprocess.CompletedProcess(command, driver.returncode, result, said.read()))


def frames(stream: IO[bytes]) -> Iterator[Frame]:
    """A frame that is cut short ends them, and the exit status then tells why."""
    while len(head := stream.read(HEAD.size)) == HEAD.size:
        to, channel, length = HEAD.unpack(head)
        yield to, channel, stream.read(length)


def task(order: str, number: int, bodies: Iterable[bytes], arguments: Sequence[str]) -> Iterator[Frame]:
    """Run one task. If it raises, the frames that it gave must be dropped."""
    with tempfile.TemporaryFile() as inbox, tempfile.TemporaryFile() as said:
        for body in chain([order.encode()], bodies):
            inbox.writelines([HEAD.pack(number, 0, len(body)), body])
        inbox.seek(0)
        command = [program(), "task", *arguments]
        with subprocess.Popen(command, stdin=inbox, stdout=subprocess.PIPE, stderr=said, env=environment()) as child:
            assert child.stdout
            yield from frames(child.stdout)
        if child.returncode:
            said.seek(0)
            raise BackfoldError(f"a task ended with status {child.returncode}: {said.read().decode(errors='replace')}")
