"""Lets the audit run a Python function, where it would run a command.

The program gets a command that only relays its arguments up a pipe and waits for a byte. So the function runs in the
caller's own process and thread, with all that it closes over, and its exceptions are the caller's.
"""

import inspect
import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa

from ._inputs import Table, from_pandas, write
from ._process import BackfoldError, environment, program

Pipeline = Callable[..., Table]

#: Numbers the rows of a pandas frame, so that each run gets rows of the very frame, with its index and its types.
ROW = "__backfold_row"
RELAY = (
    "import json, os, sys\n"
    "os.write(int(sys.argv[1]), json.dumps(sys.argv[3:]).encode() + bytes([10]))\n"
    "sys.exit(os.read(int(sys.argv[2]), 1) != b'y')"
)


def is_from(library: str, table: object) -> bool:
    return library in sys.modules and isinstance(table, sys.modules[library].DataFrame)


def numbered(data: Mapping[str, Any]) -> dict[str, Table]:
    def number(name: str, frame: Any) -> pa.Table:
        return from_pandas(frame, f"data[{name}]").append_column(ROW, pa.array(range(len(frame)), pa.int64()))

    return {name: number(name, table) if is_from("pandas", table) else table for name, table in data.items()}


def as_frame(path: str, given: Any) -> Any:
    """A cut log as the kind of frame that was given for it. One from a file becomes a pandas frame."""
    with open(path, "rb") as file:
        table = (pa.ipc.open_file(file) if given is None else pa.ipc.open_stream(file)).read_all()
    if given is None:
        return table.to_pandas()
    if is_from("polars", given):
        return sys.modules["polars"].from_arrow(table)
    if not is_from("pandas", given):
        return table
    frame = given.iloc[table[ROW].to_numpy()].copy()
    for label in frame.columns:
        if str(label) in table.column_names:
            emptied = table[str(label)].is_null().to_numpy() & frame[label].notna().to_numpy()
            if emptied.any():
                frame[label] = frame[label].mask(emptied)
    # A frame that had no index of its own would have had no gaps in it.
    return frame.reset_index(drop=True) if given.index.equals(sys.modules["pandas"].RangeIndex(len(given))) else frame


class Function:
    def __init__(self, function: Pipeline, data: Mapping[str, Table]) -> None:
        self.function = function
        self.data = {name.lower(): table for name, table in data.items()}
        parameters = inspect.signature(function).parameters.values()
        self.takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)
        by_name = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        self.names = [parameter.name for parameter in parameters if parameter.kind in by_name]
        self.required = [own.name for own in parameters if own.name in self.names and own.default is own.empty]

    def arguments(self) -> list[str]:
        """With no placeholder of a source among them, the program adds one for each."""
        return ["{out}", *(f"{name}={{{name}}}" for name in self.names if not self.takes_any and name != "out")]

    def run(self, out: str, *inputs: str) -> None:
        paths = {name: path for name, path in (word.split("=", 1) for word in inputs) if path != f"{{{name}}}"}
        frames = {name: as_frame(path, self.data.get(name.lower())) for name, path in paths.items()}
        missing = [name for name in self.required if name not in frames]
        if not missing and (self.takes_any or frames.keys() <= set(self.names)):
            result = self.function(**frames)
        elif len(missing) == len(self.required) == 1:
            result = self.function(frames if len(frames) > 1 else next(iter(frames.values())))
        else:
            raise BackfoldError(
                f"`pipeline` takes ({', '.join(self.names)}): name each parameter for a source or table of the spec,"
                " or take one dict of them all"
            )
        write(result, Path(f"{out}.arrow"), "what `pipeline` returns")


def call_with(function: Function, arguments: Sequence[str], spec: str) -> subprocess.CompletedProcess[bytes]:
    """Run the program with the relay after these arguments, and the function for each time that it runs that."""
    requests, requests_end = os.pipe()
    answers_end, answers = os.pipe()
    relay = [sys.executable, "-I", "-S", "-c", RELAY, str(requests_end), str(answers_end), *function.arguments()]

    def run() -> subprocess.CompletedProcess[bytes]:
        try:
            command = [program(), "--for-python", *arguments, "--", *relay]
            ends = (requests_end, answers_end)
            return subprocess.run(command, input=spec.encode(), capture_output=True, env=environment(), pass_fds=ends)
        finally:
            os.close(requests_end)
            os.close(answers_end)

    # The pipes close first, so an exception fails the relay and ends the program.
    with ThreadPoolExecutor(1) as pool, open(requests, "rb") as lines, open(answers, "wb", buffering=0) as replies:
        done = pool.submit(run)
        for line in lines:
            function.run(*json.loads(line))
            replies.write(b"y")
    return done.result()
