"""Time builds on Spark beside one machine: python on_spark.py BINARY [MEASURE ...]

Spark has two executors of one core each, and has started and run a first build before the clock does.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from pyspark.sql import SparkSession

from run import HERE, logs

EVENTS = 10_000_000
CORES = 2
#: Each is a spec, and the driver's hidden options.
WORKLOADS = {"windows": ("windows", []), "latest": ("latest", []), "rounds": ("windows", ["--rounds"])}
#: Too few for more than the cost of starting the steps.
FEW_EVENTS = 20_000


@dataclass
class Run:
    local: float
    spark: float
    shuffled_bytes: int
    #: Milliseconds by the name of the step.
    steps: Counter[str]


class Bench:
    def __init__(self, session: SparkSession) -> None:
        self.session = session

    def totals(self) -> tuple[int, Counter[str]]:
        """The bytes that Spark has shuffled so far, and the milliseconds of its jobs by their descriptions."""
        context: Any = self.session.sparkContext._jsc.sc()
        context.listenerBus().waitUntilEmpty()
        executors = context.statusStore().executorList(True)
        shuffled = sum(executors.apply(place).totalShuffleWrite() for place in range(executors.size()))
        jobs = context.statusStore().jobsList(None)
        times: Counter[str] = Counter()
        for job in map(jobs.apply, range(jobs.size())):
            name = job.description().get().removeprefix("backfold: ")
            times[name] += job.completionTime().get().getTime() - job.submissionTime().get().getTime()
        return shuffled, times

    def run(self, workload: str, data: Path, tasks: int = CORES) -> Run:
        import backfold._cluster
        import backfold.spark

        name, options = WORKLOADS[workload]
        drive = backfold._cluster.drive
        forced = mock.patch.object(backfold._cluster, "drive", lambda own, *rest: drive([*options, *own], *rest))
        spec = HERE / f"{name}.toml"
        with tempfile.TemporaryDirectory() as work, forced:
            shuffled_before, times_before = self.totals()
            start = time.perf_counter()
            local = backfold.build(spec, data_dir=data, out=Path(work, "one.parquet"))
            middle = time.perf_counter()
            out = Path(work, "parts")
            manifest = backfold.spark.build(self.session, spec, out, tasks=tasks, data_dir=data)
            end = time.perf_counter()
            if manifest != local.manifest:
                sys.exit(f"{workload} on {data}: the manifests differ")
        shuffled, times = self.totals()
        return Run(middle - start, end - middle, shuffled - shuffled_before, times - times_before)

    def speed(self) -> None:
        """The median of three pairs, and each step's core-seconds for a million events beyond its fixed cost."""
        for workload in WORKLOADS:
            runs = [self.run(workload, logs(EVENTS)) for _ in range(3)]
            local = statistics.median(run.local for run in runs)
            spark = statistics.median(run.spark for run in runs)
            ratio = statistics.median(run.spark / run.local for run in runs)
            print(f"{workload:8} {spark:5.1f} s on Spark, {local:4.2f} s on one machine: {ratio:.1f}x")
            fixed = self.run(workload, logs(FEW_EVENTS))
            print(f"         {fixed.spark:5.1f} s with next to no events")
            for name in reversed(runs[0].steps):
                seconds = (statistics.median(run.steps[name] for run in runs) - fixed.steps[name]) / 1000
                print(f"         {CORES * seconds / (EVENTS / 1e6):5.2f} for {name}")

    def shuffle(self) -> None:
        for workload in WORKLOADS:
            for events, tasks in [(EVENTS // 10, 2), (EVENTS // 10, 8), (EVENTS, 2)]:
                run = self.run(workload, logs(events), tasks)
                print(f"{workload:8} {events:10,} events, {tasks} tasks: {run.shuffled_bytes / 1e6:6.2f} MB shuffled")

    def skew(self) -> None:
        """Half of the payments at one merchant."""
        hot = logs(EVENTS, options=["--hot=0.5"])
        for workload in WORKLOADS:
            ratios = [self.run(workload, hot).spark / self.run(workload, logs(EVENTS)).spark for _ in range(2)]
            print(f"{workload:8} with a hot key: {statistics.mean(ratios):.2f}x")


def main() -> None:
    measures = ["speed", "shuffle", "skew"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(measures))
    args = parser.parse_args()

    package = str(HERE.parents[1] / "python")
    os.environ.update(BACKFOLD_BINARY=os.path.abspath(args.binary), PYSPARK_PYTHON=sys.executable, PYTHONPATH=package)
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    sys.path.append(package)
    builder = SparkSession.builder.master(f"local-cluster[{CORES},1,2048]").config("spark.ui.enabled", "false")
    with builder.config("spark.ui.showConsoleProgress", "false").getOrCreate() as session:
        bench = Bench(session)
        for workload in WORKLOADS:
            bench.run(workload, logs(200_000))
        for name in args.measures or measures:
            getattr(bench, name)()


if __name__ == "__main__":
    main()
