"""Time ranges, FOR, `current` and samples against their plain forms: python language.py BINARY [--pairs N]"""

import argparse
import tempfile
from pathlib import Path

import polars as pl

from ratios import SMALL, Bench, Command
from run import logs

SPEC = """
sources.payments = {{ path = "payments.parquet", time = "ts" }}
sources.labels = {{ path = "labels.parquet", time = "ts" }}
features.shop = {{ from = "payments", key = "merchant", windows = "7d", select = "avg(amount) AS usual" }}
features.card = {{ from = "payments", key = "card", windows = {windows}, select = {select} }}
matrix = {{ from = "labels", ids = "id", select = "card.*" }}
"""
FOLDS = ["count(*) AS n", "sum(amount) AS total", "max(amount) AS most"]
BY_CATEGORY = "sum(amount) FILTER (WHERE id % 20 = c) AS total FOR c IN ({})"


def build(bench: Bench, name: str, windows: list[str], select: list[str]) -> Command:
    return bench.build(spec=bench.spec(name, SPEC.format(windows=windows, select=select)))


def current(bench: Bench) -> None:
    bench.run(build(bench, "pairs", ["last300"], ["count(*) AS n"]))
    pairs = int(pl.read_parquet(bench.work / "out.parquet")["card_n_last300"].sum())
    command = build(bench, "current", ["last300"], ["avg(current(shop.usual_7d)) AS usual"])
    bench.results.clear()
    for more in [], [SMALL]:
        seconds, gib = bench.run([*command, *more])
        rate = pairs / seconds / 1e6
        print(f"current {''.join(more):24} {pairs:,} pairs, {rate:.1f} M a second, {1024 * gib:.0f} MiB", flush=True)
    if len(bench.results) != 1:
        raise SystemExit("current: the results differ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--pairs", type=int, default=3)
    args = parser.parse_args()
    logs()
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(args.binary, Path(work), args.pairs)
        ranges = build(bench, "ranges", ["0d..1h", "1h..1d", "1d..7d", "7d..30d", "30d..90d"], FOLDS)
        bench.compare(
            "5 ranges against 5 windows", ranges, build(bench, "plain", ["1h", "1d", "7d", "30d", "90d"], FOLDS)
        )
        many = build(bench, "many", ["30d"], [BY_CATEGORY.format(", ".join(map(str, range(20))))])
        bench.compare("20 categories against 1", many, build(bench, "one", ["30d"], [BY_CATEGORY.format(0)]))
        bench.compare("keep = 0.01 against all", bench.build("--set=matrix.sample.keep=0.01"), bench.build())
        current(bench)


if __name__ == "__main__":
    main()
