"""Measure `serve` under --replay, with one keep-alive client on loopback: python serve.py BINARY [MEASURE ...]"""

import argparse
import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from run import HERE, logs

FEATURES, PAYMENTS = "/v1/features", "/v1/events/payments"


class Server:
    def __init__(self, binary: str, spec: Path, data: Path, journal: Path, *options: object) -> None:
        start = time.perf_counter()
        command = [
            binary,
            "serve",
            spec,
            "--data-dir",
            data,
            "--journal",
            journal,
            "--replay",
            "--listen",
            "127.0.0.1:0",
            *options,
        ]
        self.process = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        self.connection = http.client.HTTPConnection(self.process.stdout.readline().strip().split("//")[1])
        self.started_in, self.journal = time.perf_counter() - start, journal

    def call(self, route: str, lines: Sequence[str] = ()) -> float:
        """The seconds that a call takes. All its rows must be taken."""
        body, start = "\n".join(lines).encode(), time.perf_counter()
        self.connection.request("POST" if lines else "GET", route, body or None)
        reply = self.connection.getresponse()
        text, seconds = reply.read(), time.perf_counter() - start
        if reply.status != 200 or b'"error"' in text or b'"reasons"' in text:
            sys.exit(f"{route}: {reply.status} {text[:500]!r}")
        return seconds

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def resident_mib(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])) / 1024


@contextmanager
def served(binary: str, spec: Path, history: dict[str, pl.DataFrame]) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        for name, table in history.items():
            table.write_parquet(Path(folder) / f"{name}.parquet")
        server = Server(binary, spec, Path(folder), Path(folder) / "journal")
        try:
            yield server
        finally:
            server.stop()


def tables(events: int) -> dict[str, pl.DataFrame]:
    return {name: pl.read_parquet(logs(events) / f"{name}.parquet") for name in ("payments", "labels")}


def lines(table: pl.DataFrame) -> list[str]:
    return table.write_ndjson().splitlines()


def split(whole: dict[str, pl.DataFrame], events: int) -> tuple[dict[str, pl.DataFrame], list[tuple[str, list[str]]]]:
    """So many events as history, and the calls that play the rest: each label asks just before its payment."""
    payments, labels = (whole[name].filter(pl.col("id") >= events) for name in ("payments", "labels"))
    rows, calls, sent = lines(payments), [], 0
    for number, label in zip(labels["id"], lines(labels), strict=True):
        calls += [(PAYMENTS, rows[sent : number - events]), (FEATURES, [label])]
        sent = number - events
    history = {name: table.filter(pl.col("id") < events) for name, table in whole.items()}
    return history, [call for call in [*calls, (PAYMENTS, rows[sent:])] if call[1]]


def specs() -> dict[str, Path]:
    deep = Path(tempfile.gettempdir()) / "backfold-bench-deep.toml"
    deep.write_bytes(subprocess.check_output([sys.executable, HERE / "deep.py"]))
    return {"windows": HERE / "windows.toml", "deep": deep}


def percentiles(seconds: Sequence[float]) -> str:
    return "median {:.2f} ms, 99th percentile {:.2f} ms".format(*np.percentile(seconds, [50, 99]) * 1000)


def parity(binary: str) -> None:
    """Play 200,000 events from an empty history, and verify the journal."""
    for name, spec in specs().items():
        history, calls = split(tables(200_000), 0)
        with served(binary, spec, history) as server:
            seconds = sum(server.call(*call) for call in calls)
            found = json.loads(
                subprocess.run([binary, "verify", server.journal, "--json"], stdout=subprocess.PIPE).stdout
            )
            print(f"parity   {name}: {found['different']} of {found['answers']} answers differ,", end=" ")
            print(f"after {found['events']} events in {seconds:.0f} s")


def latency(binary: str) -> None:
    """Requests among the events that follow the history, beside the same client's calls of /healthz."""
    for (name, spec), events in zip(specs().items(), [1_000_000, 200_000], strict=True):
        history, calls = split(tables(events + 25_000), events)
        with served(binary, spec, history) as server:
            times = [(route, server.call(route, rows), server.call("/healthz")) for route, rows in calls]
            print(f"latency  {name}: {percentiles([own for route, own, _ in times if route == FEATURES])}")
            print(f"         /healthz: {percentiles([floor for *_, floor in times])}")
            print(f"         started in {server.started_in:.1f} s, {server.resident_mib():.0f} MiB")


def hot(binary: str) -> None:
    """One card and merchant have a million events in their longest windows, and go on getting them."""
    whole, keys = tables(1_025_000), {"card": pl.lit("hot"), "merchant": pl.lit("hot")}
    squeezed = pl.col("ts").min() + (pl.col("ts") - pl.col("ts").min()) / 30
    payments = whole["payments"].with_columns(ts=squeezed, **keys)
    history, rest = {"payments": payments.head(1_000_000), "labels": whole["labels"].clear()}, payments.tail(25_000)
    with served(binary, HERE / "windows.toml", history) as server:
        times: dict[str, list[float]] = {"hot": [], "cold": []}
        for rows in map(lines, rest.iter_slices(5)):
            server.call(PAYMENTS, rows)
            for key in sorted(times, reverse=len(times["hot"]) % 2 == 0):
                times[key].append(server.call(FEATURES, [rows[-1].replace('"hot"', f'"{key}"')]))
        for key, seconds in times.items():
            print(f"hot      the {key} key: {percentiles(seconds)}")


def posts(binary: str) -> None:
    """Batches of 1,000, each synced, after a million events of history."""
    whole = tables(2_000_000)
    history = {name: table.filter(pl.col("id") < 1_000_000) for name, table in whole.items()}
    with served(binary, HERE / "windows.toml", history) as server:
        batches = [lines(batch) for batch in whole["payments"].tail(1_000_000).iter_slices(1000)]
        print(f"posts    {1_000_000 / sum(server.call(PAYMENTS, batch) for batch in batches):,.0f} events a second")


def memory(binary: str) -> None:
    """The same keys and rate for 360 days, which is 12 times the longest window."""
    whole = tables(1_000_000)
    payments = whole["payments"]
    payments = pl.concat([payments, payments.with_columns(pl.col("ts") + pl.duration(days=180, seconds=1))])
    with served(binary, HERE / "windows.toml", {name: table.clear() for name, table in whole.items()}) as server:
        sizes = []
        for month in payments.iter_slices(len(payments) // 12 + 1):
            for batch in map(lines, month.iter_slices(1000)):
                server.call(PAYMENTS, batch)
                server.call(FEATURES, batch[-1:])
            sizes.append(f"{server.resident_mib():.0f}")
        print(f"memory   MiB after each 30 days: {' '.join(sizes)}")


def restart(binary: str) -> None:
    """Starts from saved state, against one without. Then restarts as a year of events is journaled."""
    for (name, spec), events in zip(specs().items(), [1_000_000, 200_000], strict=True):
        whole = tables(events)
        with served(binary, spec, whole) as plain, tempfile.TemporaryDirectory() as work:
            plain.stop()
            data, state = plain.journal.parent, ["--state", Path(work, "state")]
            build = [binary, "build", spec, "--data-dir", data, "--since", "2025-06-29", "-o", Path(work, "m.arrow")]
            subprocess.run([str(word) for word in [*build, *state]], check=True, capture_output=True)
            times = []
            for half_years in (1, 2, 3):
                server = Server(binary, spec, data, Path(work, "journal"), *state)
                times.append(f"{server.started_in:.1f} s")
                later = whole["payments"].with_columns(pl.col("ts") + pl.duration(days=181 * half_years))
                for batch in map(lines, later.iter_slices(1000) if half_years < 3 else []):
                    server.call(PAYMENTS, batch)
                server.stop()
            print(f"restart  {name}: {plain.started_in:.1f} s with no state; with it {times[0]},", end=" ")
            print(f"and after each 180 days in the journal {' and '.join(times[1:])}", flush=True)


def main() -> None:
    measures = {measure.__name__: measure for measure in (parity, latency, hot, posts, memory, restart)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(measures))
    args = parser.parse_args()
    for name in args.measures or measures:
        measures[name](args.binary)


if __name__ == "__main__":
    main()
