"""Measure Kafka in and Redis out, with the servers on this machine: python stream.py BINARY [MEASURE ...]"""

import argparse
import http.client
import json
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from run import HERE, logs, measure
from serve import FEATURES, lines, percentiles, tables

sys.path.insert(0, str(HERE.parent))
from brokers import Kafka, Redis, redis_program

EVENTS = 1_000_000


def call(connection: http.client.HTTPConnection, route: str, body: str | None = None) -> tuple[float, bytes]:
    start = time.perf_counter()
    connection.request("POST" if body else "GET", route, body)
    reply = connection.getresponse()
    text = reply.read()
    assert reply.status == 200, text
    return time.perf_counter() - start, text


def accepted(connection: http.client.HTTPConnection) -> int:
    _, text = call(connection, "/metrics")
    return sum(int(line.split()[-1]) for line in text.splitlines() if b'outcome="accepted"' in line)


def kafka(binary: str, folder: Path) -> None:
    """A server that is ready gets a million messages at once, in one transaction, and a request every 2 ms."""
    whole = tables(2 * EVENTS)
    now = pl.lit(datetime.now(UTC))
    history = whole["payments"].head(EVENTS)
    history.with_columns(ts=pl.col("ts") - pl.col("ts").max() + now - pl.duration(hours=1)).write_parquet(
        folder / "payments.parquet"
    )
    whole["labels"].clear().write_parquet(folder / "labels.parquet")
    rows = lines(
        whole["payments"].tail(EVENTS).with_columns(ts=now - pl.duration(microseconds=EVENTS - pl.int_range(EVENTS)))
    )
    asking = lines(whole["labels"].tail(10_000))
    with Kafka(folder) as broker:
        broker.create("payments", partitions=3)
        options = ["--set", "sources.payments.topic=payments", "--kafka", broker.address, "--kafka-start", "earliest"]
        places = ["--data-dir", str(folder), "--journal", str(folder / "journal"), "--listen", "127.0.0.1:0"]
        command = [binary, "serve", str(HERE / "windows.toml"), *places, *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                address = server.stdout.readline().strip().split("//")[1]
                producer = broker.producer(
                    **{"transactional.id": "bench", "linger.ms": 50, "queue.buffering.max.messages": EVENTS}
                )
                producer.init_transactions()
                producer.begin_transaction()
                for number, row in enumerate(rows):
                    producer.produce("payments", row, partition=number % 3)
                producer.flush()
                connection = http.client.HTTPConnection(address)
                idle = [call(connection, FEATURES, row)[0] for row in asking[:2000]]
                producer.commit_transaction()
                start = time.perf_counter()
                busy: list[float] = []
                while accepted(connection) < EVENTS:
                    for _ in range(50):
                        busy.append(call(connection, FEATURES, asking[len(busy) % len(asking)])[0])
                        time.sleep(0.002)
                seconds = time.perf_counter() - start
            finally:
                server.terminate()
    found = json.loads(subprocess.run([binary, "verify", folder / "journal", "--json"], stdout=subprocess.PIPE).stdout)
    print(
        f"kafka    {EVENTS / seconds:,.0f} messages a second; {found['different']} of {found['answers']} answers differ"
    )
    print(f"         requests meanwhile: {percentiles(busy)}\n         requests before: {percentiles(idle)}")


def redis(binary: str, folder: Path) -> None:
    """A million rows of `windows`, against `redis-cli --pipe` with the same commands ready in a file."""
    matrix = folder / "m.parquet"
    spec = [HERE / "windows.toml", "--data-dir", logs(5 * EVENTS), "--set", "matrix.ids=id"]
    measure(binary, "build", *spec, "-o", matrix)
    measure(binary, "build", *spec, "-o", folder / "m.csv")
    table = pl.read_csv(folder / "m.csv", infer_schema=False).drop("fraud")

    def word(text: pl.Expr) -> pl.Expr:
        return pl.format("${}\r\n{}\r\n", text.str.len_bytes(), text)

    fields = [name for name in table.columns if name != "id"]
    words = 2 + 2 * pl.sum_horizontal(pl.col(fields).is_not_null())
    pairs = [word(pl.lit(name)) + word(pl.col(name)) for name in fields]
    head = pl.format("*{}\r\n$4\r\nHSET\r\n", words) + word("churn:1-0123456789ab:" + pl.col("id"))
    commands = table.select(pl.concat_str(head, *pairs, ignore_nulls=True))
    commands.write_csv(folder / "commands", include_header=False, quote_style="never", line_terminator="")

    with Redis(folder) as server:
        publish = [binary, "publish", matrix, server.url, "--name", "churn"]
        ours, theirs = [], []
        for _ in range(3):
            server.client().flushall()
            with (folder / "commands").open("rb") as file:
                start = time.perf_counter()
                pipe = [redis_program("redis-cli"), "-p", str(server.port), "--pipe"]
                subprocess.run(pipe, stdin=file, stdout=subprocess.DEVNULL, check=True)
                theirs.append(time.perf_counter() - start)
            server.client().flushall()
            ours.append(measure(*publish)[0])
        ratio = statistics.median(own / other for own, other in zip(ours, theirs, strict=True))
        pipe_seconds = statistics.median(theirs)
        seconds = statistics.median(ours)
        print(f"redis    {len(table):,} rows in {seconds:.1f} s, the pipe in {pipe_seconds:.1f} s: {ratio:.2f}")
        measure(*publish)
        print(f"         with an old generation to remove: {measure(*publish)[0] / pipe_seconds:.2f}")
        seconds, _ = measure(binary, "verify", matrix, "--published", server.url, "--name", "churn")
        print(f"         verify --published: {seconds:.1f} s")


def main() -> None:
    measures = {own.__name__: own for own in (kafka, redis)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(measures))
    args = parser.parse_args()
    for name in args.measures or measures:
        with tempfile.TemporaryDirectory() as folder:
            measures[name](args.binary, Path(folder))


if __name__ == "__main__":
    main()
