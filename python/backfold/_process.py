"""Runs the program, and turns what it says into exceptions and warnings."""

import json
import os
import subprocess
import warnings
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cache
from importlib import metadata
from typing import Any


class BackfoldError(Exception):
    """The job could not be done. The message is the command line's."""


class BackfoldWarning(UserWarning):
    """The job was done, and the command line would have warned of this."""


@cache
def installed() -> str:
    """The program that was installed with this package, whatever is on the PATH."""
    try:
        files = metadata.files("backfold") or []
    except metadata.PackageNotFoundError:
        files = []
    for file in files:
        if file.name in ("backfold", "backfold.exe"):
            return str(file.locate())
    raise BackfoldError("cannot find the backfold program: install the package with pip, or set BACKFOLD_BINARY")


def flags(options: Mapping[str, object]) -> list[str]:
    """Options as arguments. Each is joined to its value, so that no value is taken for an option."""
    words = []
    for name, values in options.items():
        flag = "--" + name.replace("_", "-")
        for value in values if isinstance(values, list | tuple) else [values]:
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                words.append(f"{flag}={value.isoformat() if isinstance(value, date) else value}")
    return words


def program() -> str:
    return os.environ.get("BACKFOLD_BINARY") or installed()


def environment() -> dict[str, str]:
    return {**os.environ, "NO_COLOR": "1"}


def checked(done: subprocess.CompletedProcess[bytes]) -> subprocess.CompletedProcess[bytes]:
    """Findings and differences are no failure."""
    if done.returncode < 0:
        raise BackfoldError(f"backfold was stopped by signal {-done.returncode}; if memory ran out, lower `memory`")
    if done.returncode > 1:
        raise BackfoldError(done.stderr.decode(errors="replace").strip())
    return done


def call(arguments: Sequence[str], spec: str = "") -> subprocess.CompletedProcess[bytes]:
    """`spec` is the program's standard input."""
    return checked(subprocess.run([program(), *arguments], input=spec.encode(), capture_output=True, env=environment()))


def finish(done: subprocess.CompletedProcess[bytes]) -> dict[str, Any]:
    """The JSON that a command printed. Its warnings are given to the caller of the package's function."""
    for warning in f"\n{checked(done).stderr.decode(errors='replace')}".split("\nwarning: ")[1:]:
        warnings.warn(warning.strip(), BackfoldWarning, stacklevel=4)
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def run(arguments: Sequence[str], spec: str = "") -> dict[str, Any]:
    return finish(call(["--for-python", *arguments], spec))
