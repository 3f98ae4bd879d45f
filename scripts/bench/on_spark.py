"""Time `windows` on Spark beside one machine: python on_spark.py BINARY [EVENTS ...]

Spark has two executors of one core each, and has started and run a first build before the clock does.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from pyspark.sql import SparkSession

from run import HERE, logs


def main() -> None:
    package = str(HERE.parents[1] / "python")
    os.environ.update(BACKFOLD_BINARY=os.path.abspath(sys.argv[1]), PYSPARK_PYTHON=sys.executable, PYTHONPATH=package)
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    sys.path.append(package)
    import backfold.spark

    spec = HERE / "windows.toml"
    builder = SparkSession.builder.master("local-cluster[2,1,2048]").config("spark.ui.enabled", "false")
    with builder.config("spark.ui.showConsoleProgress", "false").getOrCreate() as session:
        for number, events in enumerate([200_000, *map(int, sys.argv[2:] or ["1000000", "10000000"])]):
            with tempfile.TemporaryDirectory() as work:
                data, start = logs(events), time.perf_counter()
                local = backfold.build(spec, data_dir=data, out=Path(work, "one.parquet"))
                middle = time.perf_counter()
                manifest = backfold.spark.build(session, spec, Path(work, "parts"), tasks=2, data_dir=data)
                here, there = middle - start, time.perf_counter() - middle
            if manifest != local.manifest:
                sys.exit(f"{events:,} events: the manifests differ")
            if number:
                print(f"{events:,} events: {there:.1f} s on Spark, {here:.2f} s on one machine, {there / here:.0f}x")


if __name__ == "__main__":
    main()
