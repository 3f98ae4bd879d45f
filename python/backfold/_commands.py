"""The commands."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, TypedDict, Unpack

from ._inputs import Location, Spec, Table, give, hand_over, setting, write
from ._matrix import Matrix
from ._pipeline import Function, Pipeline, call_with, numbered
from ._process import finish, flags, run
from ._reports import AuditReport, CheckReport, DiffReport, Explanation


class Resources(TypedDict, total=False):
    threads: int | None
    memory: str | None
    temp_dir: Location | None


class Options(Resources, total=False):
    set: Mapping[str, Any] | None
    data_dir: Location | None
    as_of: str | date | None
    since: str | date | None
    until: str | date | None
    max_rows: int | None


class ScoringOptions(Options, total=False):
    at: str | date | None
    no_labels: bool
    allow_stale: bool


class BuildOptions(ScoringOptions, total=False):
    state: Location | None


def common(options: Mapping[str, Any], known: type) -> list[str]:
    """The arguments for the options that commands share."""
    for name in options.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}; the options are {', '.join(known.__annotations__)}")
    changes = (options.get("set") or {}).items()
    settings = [setting(key, value) for key, value in changes if value is not None]
    return flags({**options, "set": settings, "unset": [key for key, value in changes if value is None]})


def scratch(options: Resources) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="backfold-", dir=options.get("temp_dir"))


def located(matrix: Location | Table, path: Path, name: str) -> str:
    return os.fspath(matrix if isinstance(matrix, str | os.PathLike) else write(matrix, path, name))


def build(
    spec: Spec, data: Mapping[str, Table] | None = None, *, out: Location | None = None, **options: Unpack[BuildOptions]
) -> Matrix:
    """Build a matrix.

    `spec` is the path of a TOML file, or the same as a dict, whose paths start from the working directory. `data`
    has tables that stand in for the files of sources and tables, by name. Without `out`, the matrix is kept in a
    temporary folder for as long as the result is.
    """
    arguments = common(options, BuildOptions)
    home = Path(tempfile.mkdtemp(prefix="backfold-", dir=options.get("temp_dir"))).absolute()
    path = os.fspath(home / "matrix.arrow" if out is None else out)
    path = path if "://" in path else os.path.abspath(os.path.expanduser(path))
    try:
        with scratch(options) as folder:
            rest, text = hand_over(spec)
            summary = run(["build", "--json", *arguments, f"--output={path}", *give(data, Path(folder)), *rest], text)
    except BaseException:
        # The error may name a file of rejects, which then has to stay.
        if not any(home.iterdir()):
            home.rmdir()
        raise
    matrix = Matrix(path, summary["recorded"], temporary=out is None)
    weakref.finalize(matrix, shutil.rmtree, home, ignore_errors=True)
    return matrix


def check(
    spec: Spec, data: Mapping[str, Table] | None = None, *, no_data: bool = False, **options: Unpack[Options]
) -> CheckReport:
    """Compile a spec, and tell each column's type, what it reads, how far back, and what delays it."""
    arguments = [*common(options, Options), *flags({"no_data": no_data})]
    with scratch(options) as folder:
        rest, text = hand_over(spec)
        return CheckReport(run(["check", "--json", *arguments, *give(data, Path(folder)), *rest], text))


def explain(
    spec: Spec,
    data: Mapping[str, Table] | None = None,
    *,
    row: int | None = None,
    id: object = None,
    column: str | Sequence[str] | None = None,
    events: int | None = None,
    depth: int | None = None,
    **options: Unpack[ScoringOptions],
) -> Explanation:
    """Show the events behind the cells of one row: that of a number, counted from 1, or that with some `id`.

    Where the matrix has several ids, `id` is a tuple of them.
    """
    if (row is None) == (id is None):
        raise TypeError("give either `row` or `id`")
    ids = None if id is None else ",".join(map(str, id if isinstance(id, list | tuple) else [id]))
    which = {"row": row, "id": ids, "column": column, "events": events, "depth": depth}
    arguments = [*common(options, ScoringOptions), *flags(which)]
    with scratch(options) as folder:
        rest, text = hand_over(spec)
        return Explanation(run(["explain", "--json", *arguments, *give(data, Path(folder)), *rest], text))


def audit(
    spec: Spec | None = None,
    data: Mapping[str, Table] | None = None,
    *,
    pipeline: Pipeline | None = None,
    matrix: Location | Table | None = None,
    label: str | Sequence[str] | None = None,
    time: str | None = None,
    key: str | Sequence[str] | None = None,
    split: str | None = None,
    ignore: str | Sequence[str] | None = None,
    waivers: Location | None = None,
    cuts: int | None = None,
    impact: bool = False,
    **options: Unpack[Options],
) -> AuditReport:
    """Look for leaks in a spec's logs, in a `matrix` that is held against the spec, or in one alone with its `label`.

    `pipeline` is a function from frames, named as the spec's sources are, to a frame of features. It is run on logs
    that are cut short, and the earlier rows must keep their values.

    A finding is no exception: see the report's `verdict`.
    """
    arguments = common(options, Options)
    with scratch(options) as name:
        folder = Path(name)
        rest, text = ([], "") if spec is None else hand_over(spec)
        path = None if matrix is None else located(matrix, folder / "matrix.arrow", "`matrix`")
        page = folder / "audit.html"
        columns = {"label": label, "time": time, "key": key, "split": split, "ignore": ignore}
        arguments += flags(
            {"matrix": path, **columns, "waivers": waivers, "cuts": cuts, "impact": impact, "html": page}
        )
        if pipeline is None:
            report = run(["audit", "--json", *arguments, *give(data, folder), *rest], text)
        elif spec is None:
            raise TypeError("`pipeline` needs a `spec` of its logs")
        else:
            arguments += ["--frames", *give(numbered(data or {}), folder)]
            report = finish(call_with(Function(pipeline, data or {}), ["audit", "--json", *arguments, *rest], text))
        return AuditReport(report, page.read_text(encoding="utf-8"))


def diff(
    a: Location | Table,
    b: Location | Table,
    *,
    key: str | Sequence[str] | None = None,
    label: str | Sequence[str] | None = None,
    tolerance: float | None = None,
    **options: Unpack[Resources],
) -> DiffReport:
    """Compare an older matrix with a newer one, and say why they differ. Each is a `Matrix`, a path or a table.

    Given the paths of two specs, it tells which columns they define differently.
    """
    arguments = [*common(options, Resources), *flags({"key": key, "label": label, "tolerance": tolerance})]
    with scratch(options) as folder:
        paths = [located(side, Path(folder, f"{name}.arrow"), f"`{name}`") for name, side in {"a": a, "b": b}.items()]
        return DiffReport(run(["diff", "--json", *arguments, "--", *paths]))
