"""Builds on a Spark cluster. Spark schedules the tasks and carries their messages, and looks into none of it."""

import os
from collections.abc import Iterator, Mapping
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple, Unpack

import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from . import _cluster
from ._commands import Options, common
from ._inputs import Location, Spec, hand_over
from ._process import BackfoldError, flags

__all__ = ["build"]

_DESCRIPTION = "spark.job.description"
_FRAMES = "to int, channel int, body binary"
_SCHEMA = pa.schema({"to": pa.int32(), "channel": pa.int32(), "body": pa.binary()})


def _run_task(order: str, resources: Mapping[str, Any], batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """On an executor. Every task gets one row with no body, so that it runs even if nothing was sent to it."""
    first, context = next(batches), TaskContext.get()
    bodies = (body.as_py() for batch in chain([first], batches) for body in batch["body"].drop_null())
    arguments = flags({**resources, "threads": resources["threads"] or (context.cpus() if context else 1)})
    for to, channel, body in _cluster.task(order, first["to"][0].as_py(), bodies, arguments):
        yield pa.record_batch([[to], [channel], [body]], schema=_SCHEMA)


class _Output(NamedTuple):
    cached: DataFrame
    #: The same, as later steps read it.
    flat: DataFrame


class _Scheduler:
    def __init__(self, session: SparkSession, resources: Mapping[str, Any]) -> None:
        self.session, self.resources = session, resources
        self.steps = 0
        #: By the numbers of the steps whose output may yet be read.
        self.outputs: dict[int, _Output] = {}
        self.keys: dict[int, list[int]] = {}

    def placed(self, frames: DataFrame, tasks: int) -> DataFrame:
        """One partition for each task. Spark partitions by a hash, so a task gets a key that hashes to its number."""
        if tasks not in self.keys:
            slots = self.session.range(64 * tasks, numPartitions=1).groupBy(sql.pmod(sql.hash("id"), sql.lit(tasks)))
            self.keys[tasks] = [key for _, key in sorted(slots.min("id").collect())]
        keys = sql.array(*(sql.lit(key).cast("long") for key in self.keys[tasks]))
        return frames.repartition(tasks, keys[sql.col("to")])

    def inboxes(self, step: _cluster.Step) -> DataFrame:
        """A partition for each task. A step that is sent nothing needs no shuffle."""
        calls = self.session.range(step["tasks"], numPartitions=1 if step["inputs"] else step["tasks"])
        calls = calls.selectExpr("CAST(id AS int) AS to", "0 AS channel", "CAST(NULL AS binary) AS body")
        messages = [self.outputs[number].flat.where(f"channel = {channel:d}") for number, channel in step["inputs"]]
        return self.placed(reduce(lambda a, b: a.union(b), messages, calls), step["tasks"]) if messages else calls

    def run(self, step: _cluster.Step) -> list[bytes]:
        self.session.sparkContext.setLocalProperty(_DESCRIPTION, f"backfold: {step['name']}")
        number = self.steps
        self.steps += 1
        output = self.inboxes(step).mapInArrow(partial(_run_task, step["order"], self.resources), _FRAMES)
        if step["is_read"]:
            output.persist(StorageLevel.DISK_ONLY)
            # A plan is a tree, and would double with each round. An RDD is a graph, which can still redo lost work.
            flat = self.session._jsparkSession.createDataFrame(output._jdf.rdd(), output._jdf.schema())
            self.outputs[number] = _Output(output, DataFrame(flat, self.session))
        reports = sorted(output.where(sql.col("channel") == _cluster.REPORTS).select("to", "body").collect())
        if [to for to, _ in reports] != list(range(step["tasks"])):
            raise BackfoldError("Spark did not give each task a partition of its own")
        if step["is_last_use"]:
            self.release(number)
        return [bytes(body) for _, body in reports]

    def release(self, end: int) -> None:
        for number in [number for number in self.outputs if number < end]:
            self.outputs.pop(number).cached.unpersist()


def build(
    session: SparkSession, spec: Spec, out: Location, *, tasks: int | None = None, **options: Unpack[Options]
) -> dict[str, Any]:
    """Build a matrix as a folder of Parquet parts, and return its manifest, which is also written beside the folder.

    The logs and `out` must have the same paths on all machines. `tasks` is the tasks of each step: by default, the
    cluster's cores. `threads`, `memory` and `temp_dir` are those of each task, which by default has 1GiB.
    """
    resources = {name: options.get(name) for name in ("threads", "memory", "temp_dir")}
    arguments = common({**options, **dict.fromkeys(resources)}, Options)
    own = flags(
        {
            "output": os.fspath(out).removesuffix("/.").rstrip("/"),
            "tasks": tasks or session.sparkContext.defaultParallelism,
        }
    )
    rest, text = hand_over(spec)
    scheduler = _Scheduler(session, resources | {"memory": resources["memory"] or "1GiB"})
    description: Any = session.sparkContext.getLocalProperty(_DESCRIPTION)
    try:
        return _cluster.drive([*arguments, *own, *rest], text, scheduler.run)
    finally:
        scheduler.release(scheduler.steps)
        session.sparkContext.setLocalProperty(_DESCRIPTION, description)
