"""Hands specs and tables to the program."""

import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import tomli_w

from ._process import BackfoldError, BackfoldWarning, flags

BATCH_ROWS = 1 << 17

Location = str | os.PathLike[str]
Spec = Location | Mapping[str, Any]


class Table(Protocol):
    """A pandas or Polars DataFrame, an Arrow table, or anything else that gives a stream of Arrow batches."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def plain(value: object) -> object:
    """A value of a spec as TOML has it. A key that is None is left out."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def toml(table: Mapping[str, Any]) -> str:
    try:
        return tomli_w.dumps({key: plain(value) for key, value in table.items() if value is not None})
    except TypeError as error:
        raise BackfoldError(f"a spec holds strings, numbers, bools, times, lists and dicts: {error}") from None


def setting(key: str, value: object) -> str:
    """KEY=VALUE, for --set. The value is written as TOML, so that a string stays one."""

    def inline(value: object) -> str:
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{inline(key)} = {inline(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(inline, value)) + "]"
        return toml({"v": value}).removeprefix("v = ").rstrip()

    return f"{key}={inline(plain(value))}"


def from_pandas(frame: Any, name: str) -> pa.Table:
    """An index counts only if it has a name. A column that Arrow cannot hold fails only a spec that reads it."""
    import pandas as pd

    levels = [
        (level, frame.index.get_level_values(at)) for at, level in enumerate(frame.index.names) if level is not None
    ]
    names, arrays = [], []
    for label, column in [*frame.items(), *((level, values) for level, values in levels if level not in frame.columns)]:
        try:
            array = pa.array(column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column)
            if array.type == pa.uuid():
                array = pa.array([None if value is None else str(value) for value in array.to_pylist()], pa.string())
            if isinstance(column.dtype, pd.PeriodDtype):
                raise TypeError("a period is no instant; take its start_time or its end_time")
        except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
            warnings.warn(
                f"`{label}` in {name} cannot be read, and is left out: {error}", BackfoldWarning, stacklevel=2
            )
        else:
            names.append(str(label))
            arrays.append(array)
    return pa.table(arrays, names)


def write(table: Table, path: Path, name: str) -> Path:
    """Write a table as an Arrow stream, in batches that the program's threads can share."""
    if not hasattr(table, "__arrow_c_stream__"):
        raise BackfoldError(
            f"{name} must be a pandas or Polars DataFrame or an Arrow table, and is a {type(table).__name__};"
            " a file or a Delta table goes in the spec's `path`, and a lazy frame must be collected"
        )
    if "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame):
        table = from_pandas(table, name)
    try:
        batches = pa.RecordBatchReader.from_stream(table)
        with pa.ipc.new_stream(path, batches.schema) as file:
            for batch in batches:
                file.write_table(pa.table(batch), max_chunksize=BATCH_ROWS)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise BackfoldError(f"cannot turn {name} into Arrow: {'; '.join(map(str, error.args))}") from error
    return path


def give(data: Mapping[str, Table] | None, folder: Path) -> list[str]:
    """Write tables to a folder, and give the arguments that name them."""
    if not isinstance(data, Mapping | None):
        raise TypeError("`data` maps the names of sources to tables, as in {'payments': frame}")
    tables = enumerate((data or {}).items())
    given = [f"{name}={write(table, folder / f'{number}.arrow', f'data[{name}]')}" for number, (name, table) in tables]
    return flags({"given": given})


def hand_over(spec: Spec) -> tuple[list[str], str]:
    """The last arguments of a command that runs a spec, and its standard input."""
    if not isinstance(spec, Mapping | str | os.PathLike):
        raise TypeError(f"`spec` is a path or a dict, not a {type(spec).__name__}; a table goes in `data` or `matrix`")
    return (["--", "-"], toml(spec)) if isinstance(spec, Mapping) else (["--", os.fspath(spec)], "")
