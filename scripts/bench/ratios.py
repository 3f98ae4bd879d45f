"""Time backfold against itself on harder input: python ratios.py BINARY [MEASURE ...]

Each line is the median ratio of two commands that run in turn, with their own times and peak memory.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from run import HERE, logs, measure

Command = list[object]

LATE = ["--set", "sources.payments.known_at=ts + (id * 7919 % 7200) * interval '1s'"]
ONE_KEY = {
    "median": ("median(amount)", "30d"),
    "mode": ("mode(merchant)", "30d"),
    "last100": ("avg(amount)", "last100"),
    "distinct": ("count(DISTINCT card)", "30d"),
}


class Bench:
    def __init__(self, binary: str, work: Path, pairs: int) -> None:
        self.binary, self.work, self.pairs = binary, work, pairs

    def spec(self, name: str, text: str) -> Path:
        (self.work / f"{name}.toml").write_text(text)
        return self.work / f"{name}.toml"

    def deep(self, depth: int) -> Path:
        return self.spec(
            f"deep{depth}", subprocess.check_output([sys.executable, HERE / "deep.py", str(depth)], text=True)
        )

    def build(self, *more: object, spec: Path = HERE / "windows.toml", data: Path | None = None) -> Command:
        return [self.binary, "build", spec, "--data-dir", data or logs(), "-o", self.work / "out.parquet", *more]

    def compare(self, name: str, ours: Command, *base: Command) -> None:
        """With several base commands, their times are added."""
        runs = [[self.run(command) for command in (ours, *base)] for _ in range(self.pairs)]
        ratio = statistics.median(run[0][0] / sum(seconds for seconds, _ in run[1:]) for run in runs)
        medians = [
            [statistics.median(values) for values in zip(*each, strict=True)] for each in zip(*runs, strict=True)
        ]
        own, *others = (f"{seconds:.2f} s, {1024 * gib:.0f} MiB" for seconds, gib in medians)
        print(f"{name:32} {ratio:5.2f}x  ({own} against {' + '.join(others)})", flush=True)

    def run(self, command: Command) -> tuple[float, float]:
        (self.work / "out.parquet").unlink(missing_ok=True)
        return measure(*command)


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


MEASURES: dict[str, Callable[[Bench], None]] = {each.__name__: each for each in [late, deep, one_key, csv]}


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
