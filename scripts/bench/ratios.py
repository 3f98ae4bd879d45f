"""Time backfold against itself on harder input: python ratios.py BINARY [MEASURE ...]

Each line is the median ratio of two commands that run in turn, with their own times and peak memory.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from run import HERE, logs, measure

Command = list[object]

LATE = ["--set", "sources.payments.known_at=ts + (id * 7919 % 7200) * interval '1s'"]
HOT = ["--hot", "0.5"]
SMALL = "--memory=256MiB"
ONE_KEY = {
    "median": ("median(amount)", "30d"),
    "mode": ("mode(merchant)", "30d"),
    "last100": ("avg(amount)", "last100"),
    "distinct": ("count(DISTINCT card)", "30d"),
}


class Bench:
    def __init__(self, binary: str, work: Path, pairs: int) -> None:
        self.binary, self.work, self.pairs = binary, work, pairs
        self.results: set[str | bytes] = set()

    def spec(self, name: str, text: str) -> Path:
        (self.work / f"{name}.toml").write_text(text)
        return self.work / f"{name}.toml"

    def deep(self, depth: int) -> Path:
        return self.spec(
            f"deep{depth}", subprocess.check_output([sys.executable, HERE / "deep.py", str(depth)], text=True)
        )

    def build(
        self, *more: object, spec: Path = HERE / "windows.toml", data: Path | None = None, out: Path | None = None
    ) -> Command:
        return [self.binary, "build", spec, "--data-dir", data or logs(), "-o", out or self.work / "out.parquet", *more]

    def compare(self, name: str, ours: Command, *base: Command, same: bool = False) -> None:
        """With several base commands, their times are added. With `same`, all must give one hash or one report."""
        self.results.clear()
        runs = [[self.run(command) for command in (ours, *base)] for _ in range(self.pairs)]
        if same and len(self.results) != 1:
            sys.exit(f"{name}: the results differ")
        ratio = statistics.median(run[0][0] / sum(seconds for seconds, _ in run[1:]) for run in runs)
        medians = [
            [statistics.median(values) for values in zip(*each, strict=True)] for each in zip(*runs, strict=True)
        ]
        own, *others = (f"{seconds:.2f} s, {1024 * gib:.0f} MiB" for seconds, gib in medians)
        print(f"{name:32} {ratio:5.2f}x  ({own} against {' + '.join(others)})", flush=True)

    def run(self, command: Command) -> tuple[float, float]:
        """With no output there, a build cannot be up to date."""
        (self.work / "out.parquet").unlink(missing_ok=True)
        with (self.work / "report").open("wb") as report:
            taken = measure(*command, worst=int(command[1] == "diff"), output=report)
        if (self.work / "out.parquet").exists():
            self.results.add(json.loads((self.work / "out.parquet.manifest.json").read_text())["hash"])
        else:
            self.results.add((self.work / "report").read_bytes())
        return taken


def late(bench: Bench) -> None:
    bench.compare("late rows", bench.build(*LATE), bench.build())


def deep(bench: Bench) -> None:
    data = logs(200_000)
    print(f"{'check, 80 deep':32} {measure(bench.binary, 'check', bench.deep(80), '--data-dir', data)[0]:5.2f} s")
    bench.compare("80 deep against 40", *(bench.build(spec=bench.deep(depth), data=data) for depth in (80, 40)))


def one_key(bench: Bench) -> None:
    for name, (fold, window) in ONE_KEY.items():
        text = f"""
            sources.payments = {{ path = "payments.parquet", time = "ts" }}
            features.all = {{ from = "payments", windows = "{window}", select = "{fold} AS x" }}
            matrix = {{ from = "payments", select = "all.*" }}"""
        for arrival, more in {"on time": [], "late": LATE}.items():
            builds = (bench.build(*more, spec=bench.spec(name, text), data=logs(n)) for n in (2_000_000, 1_000_000))
            bench.compare(f"one key doubled: {name}, {arrival}", *builds)


def csv(bench: Bench) -> None:
    paths = {name: logs(options=["--csv"]) / f"{name}.csv" for name in ("payments", "labels")}
    read = "import sys, polars; [polars.read_csv(path, try_parse_dates=True) for path in sys.argv[1:]]"
    settings = (f"--set=sources.{name}.path={path}" for name, path in paths.items())
    polars: Command = [sys.executable, "-c", read, *paths.values()]
    bench.compare("CSV against Parquet + Polars' read", bench.build(*settings), bench.build(), polars)


def floor(bench: Bench) -> None:
    """A build with no folding: reading the payments, and copying the matrix, which also has to read that."""
    matrix = bench.work / "matrix.parquet"
    measure(*bench.build(out=matrix))
    names = [column["name"] for column in json.loads(Path(f"{matrix}.manifest.json").read_text())["columns"]]
    read = """sources.payments = { path = "payments.parquet", time = "ts" }
        matrix = { from = "payments", where = "amount < 0", select = ["card", "merchant", "declined"] }"""
    copy = f"""sources.m = {{ path = '{matrix}', time = "event_time" }}
        matrix = {{ from = "m", select = {names[1:]} }}"""
    steps = (bench.build(spec=bench.spec(name, text)) for name, text in {"read": read, "copy": copy}.items())
    bench.compare("against reading + copying", bench.build(), *steps)


def threads(bench: Bench) -> None:
    bench.compare("1 thread against 2", bench.build("--threads=1"), bench.build("--threads=2"))


def serial(bench: Bench) -> None:
    """On two threads, the time in which one is idle is twice the wall time less the processor time."""

    def processor_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    for workload in ("windows", "latest", "holistic", "snapshots", "functions"):
        build = bench.build("--threads=2", spec=HERE / f"{workload}.toml")
        shares = []
        for _ in range(bench.pairs):
            before = processor_seconds()
            wall, _ = bench.run(build)
            work = processor_seconds() - before
            shares.append((2 * wall - work) / work)
        print(f"{'serial share of ' + workload:32} {statistics.median(shares):6.1%}", flush=True)


def skew(bench: Bench) -> None:
    bench.compare("half at one merchant", bench.build(data=logs(options=HOT)), bench.build())
    bench.compare("rows shuffled", bench.build(data=logs(options=["--shuffle"])), bench.build())


def memory(bench: Bench) -> None:
    builds = {
        "windows": bench.build(),
        "half at one merchant": bench.build(data=logs(options=HOT)),
        "rows shuffled": bench.build(data=logs(options=["--shuffle"])),
        "versions": bench.build(*LATE, "--set=sources.payments.id=id", "--set=sources.payments.versions=true"),
        "10 deep": bench.build(spec=bench.deep(10)),
    }
    for name, build in builds.items():
        bench.compare(f"256 MiB: {name}", [*build, SMALL], build, same=True)


def large(bench: Bench) -> None:
    bench.compare("100 M in 2 GiB against 256 MiB", bench.build("--memory=2GiB", data=logs(10**8)), bench.build(SMALL))


def diff(bench: Bench) -> None:
    old, same, other = (bench.work / f"{name}.parquet" for name in ("old", "same", "other"))
    for path, more in {
        old: [],
        same: [],
        other: ["--set=features.card.offset=1d", "--set=features.merchant.offset=1d"],
    }.items():
        measure(*bench.build(*more, out=path))
    differing: Command = [bench.binary, "diff", old, other]
    bench.compare("diff of equals against a build", [bench.binary, "diff", old, same], bench.build())
    bench.compare("diff of all rows against a build", differing, bench.build())
    bench.compare("256 MiB: diff", [*differing, SMALL], differing, same=True)


def audit(bench: Bench) -> None:
    small, full = ([bench.binary, "audit", HERE / "windows.toml", "--data-dir", logs(n)] for n in (10**6, 10**7))
    bench.compare("audit against a build, 1 M", small, bench.build(data=logs(10**6)))
    bench.compare("256 MiB: audit", [*full, SMALL], full, same=True)


MEASURES: dict[str, Callable[[Bench], None]] = {
    each.__name__: each for each in [late, deep, one_key, csv, floor, threads, serial, skew, memory, diff, audit, large]
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("measures", nargs="*", default=list(MEASURES), help=", ".join(MEASURES))
    parser.add_argument("--pairs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for name in args.measures:
            MEASURES[name](Bench(args.binary, Path(work), args.pairs))


if __name__ == "__main__":
    main()
