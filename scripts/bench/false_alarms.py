"""Count the audit's false alarms on seeded honest tables: python false_alarms.py BINARY [--seeds N]

No table holds a leak, and each shape tempts some rule. It prints the tables accused, by shape and by check.
"""

import argparse
import json
import subprocess
import tempfile
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
START = np.datetime64("2024-01-01T00:00:00", "ms")
DAY = 86_400_000


@dataclass(frozen=True)
class Table:
    """The label is `y`. Columns named `time`, `key` and `split` are given to the options of those names."""

    columns: dict[str, Array]

    def audit(self, binary: str, path: Path) -> set[str]:
        """The checks that warn or fail."""
        pl.DataFrame(self.columns, nan_to_null=True).write_csv(path)
        roles = [f"--{role}={role}" for role in ("time", "key", "split") if role in self.columns]
        command = [binary, "audit", "--matrix", str(path), "--label", "y", *roles, "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode not in (0, 1):
            raise SystemExit(done.stderr)
        return {finding["check"] for finding in json.loads(done.stdout)["findings"]}


def instants(days: Array) -> Array:
    return np.asarray(START + (days * DAY).astype("timedelta64[ms]"))


def coins(rng: Generator, logit: Array) -> Array:
    return np.asarray(logit + rng.logistic(size=len(logit)) > 0)


def mixed(rng: Generator, rows: int, count: int) -> tuple[dict[str, Array], Array]:
    """Columns that are smooth, skewed, gappy, mostly zero or text, and a signal that the first five share."""
    hidden = rng.normal(size=(count, rows))
    kinds: list[Callable[[Array], Array]] = [
        lambda x: x.round(3),
        lambda x: np.exp(3 + x).round(2),
        lambda x: np.where(x > rng.uniform(-1, 2), np.nan, x.round(2)),
        lambda x: np.maximum(0, 3 * (x - rng.uniform(0, 2))).astype(int),
        lambda x: np.char.mod("k%d", (x * rng.uniform(1, 20)).astype(int)),
    ]
    columns = {f"x{at}": kinds[at % len(kinds)](x) for at, x in enumerate(hidden)}
    return columns, rng.uniform(0.2, 0.8, 5) @ hidden[:5]


def timed(rng: Generator, rows: int, count: int = 10) -> tuple[dict[str, Array], Array, Array]:
    """The same with a year of times and a random split, and each row's day."""
    columns, signal = mixed(rng, rows, count)
    days = np.sort(rng.uniform(0, 365, rows))
    split = rng.choice(["fit", "holdout"], rows, p=[0.8, 0.2])
    return {**columns, "time": instants(days), "split": split}, signal, days


def small(rng: Generator) -> Table:
    columns, signal, _ = timed(rng, int(rng.integers(100, 600)), 20)
    return Table({**columns, "y": coins(rng, signal - 0.5)})


def rare(rng: Generator) -> Table:
    columns, signal, _ = timed(rng, 5000)
    return Table({**columns, "y": coins(rng, signal - 5)})


def wide(rng: Generator) -> Table:
    columns, signal, _ = timed(rng, 300, 200)
    return Table({**columns, "y": coins(rng, signal)})


def amounts(rng: Generator) -> Table:
    """A skewed number that is often zero."""
    columns, signal, _ = timed(rng, 2000)
    return Table({**columns, "y": np.maximum(0, np.exp(signal + rng.normal(size=2000)) - 0.5).round(2)})


def classes(rng: Generator) -> Table:
    """Eight classes, down to a few rows, in a file that is sorted by them."""
    columns, signal = mixed(rng, 1000, 10)
    y = np.clip(np.exp((signal + 1.5 * rng.normal(size=1000)) / 2.5), 0, 7).astype(int)
    order = y.argsort(kind="stable")
    return Table({name: values[order] for name, values in {**columns, "y": np.char.mod("c%d", y)}.items()})


def easy(rng: Generator) -> Table:
    """Twelve measurements of one thing, with AUCs from 0.8 to 0.98."""
    y = rng.random(1500) < 0.35
    return Table(
        {**{f"x{at}": (rng.uniform(1.2, 2.9) * y + rng.normal(size=1500)).round(3) for at in range(12)}, "y": y}
    )


def snapshots(rng: Generator) -> Table:
    """Customers week by week, who keep their columns and mostly their label. Half the tables name no key."""
    count = int(rng.integers(40, 200))
    columns, signal = mixed(rng, count, 10)
    who = np.tile(np.arange(count), 20)
    y = coins(rng, signal - 1)[who] ^ (rng.random(len(who)) < 0.01)
    key = {str(rng.choice(["key", "customer"])): np.char.mod("u%d", who)}
    time = instants(7 * np.repeat(np.arange(20), count))
    return Table({**{name: values[who] for name, values in columns.items()}, **key, "time": time, "y": y})


def seasons(rng: Generator) -> Table:
    """A rate with a trend, a season and days that stand out, beside columns that wander from day to day."""
    columns, signal, days = timed(rng, 3000)
    day = days.astype(int)
    season = 0.5 * np.sin(days / rng.uniform(5, 60) + rng.uniform(0, 7))
    level = rng.uniform(-1, 1) * days / 365 + season + rng.normal(0, 0.4, 365)[day]
    walks = {f"w{at}": rng.normal(size=365).cumsum().round(2)[day] for at in range(3)}
    return Table({**columns, **walks, "y": coins(rng, signal + level - 1.5)})


def plans(rng: Generator) -> Table:
    """An arrival whose lead goes with the label, an expiry that may have passed, and a time in the past."""
    columns, signal, days = timed(rng, 3000, 5)
    lead = rng.exponential(40, 3000)
    left = rng.uniform(-100, 400, 3000)
    times = {"arrival": days + lead, "expiry": days + left, "joined": days - rng.exponential(300, 3000)}
    y = coins(rng, signal + lead / 60 + 0.8 * (left < 0) - 2)
    return Table({**columns, **{name: instants(own) for name, own in times.items()}, "y": y})


def repeats(rng: Generator) -> Table:
    """So few values that rows repeat across a random split."""
    values = rng.integers(0, rng.integers(2, 8), (int(rng.integers(3, 9)), 2000))
    signal = (values[:3] - values.mean()).sum(axis=0) / values.std() / 1.5
    columns = {f"x{at}": own for at, own in enumerate(values)}
    return Table({**columns, "split": rng.integers(0, 5, 2000), "y": coins(rng, signal - 1)})


SHAPES = [small, rare, wide, amounts, classes, easy, snapshots, seasons, plans, repeats]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--seeds", type=int, default=50, metavar="N", help="tables of each shape")
    args = parser.parse_args()
    by_check: Counter[str] = Counter()
    accused = 0
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            rngs = (np.random.default_rng([seed, zlib.crc32(shape.__name__.encode())]) for seed in range(args.seeds))
            alarms = [shape(rng).audit(args.binary, Path(folder, "table.csv")) for rng in rngs]
            checks = Counter(check for own in alarms for check in sorted(own))
            by_check += checks
            accused += sum(map(bool, alarms))
            print(f"{shape.__name__}: {sum(map(bool, alarms))} of {args.seeds}", dict(checks) or "", flush=True)
    print(f"accused {accused} of {args.seeds * len(SHAPES)}", dict(by_check) or "")


if __name__ == "__main__":
    main()
