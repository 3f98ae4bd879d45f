"""The audit names each mistake, and each harmless difference, in what pandas really writes."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from conftest import BINARY

import backfold

ROWS = 1500
SPEC = """
[sources.orders]
path = "orders.csv"
time = "at"
id = "id"
known_later.bad = "event_time + interval '1d'"

[sources.prices]
path = "prices.csv"
time = "at"

[features.price]
from = "prices"
key = "shop"
select = ["last(price) AS last"]

[features.fresh]
from = "prices"
key = "shop"
windows = ["1d"]
select = ["last(price) AS last"]

[features.shop]
from = "orders"
key = "shop"
windows = ["2d", "last5"]
select = ["avg(amount) AS mean", "count(*) AS count"]

[features.user]
from = "orders"
key = "user"
select = ["avg(bad) AS rate"]

[matrix]
from = "orders"
ids = ["id"]
select = ["weight", "price.*", "fresh.*", "shop.*", "user.*"]
labels = ["bad"]
"""


def log(rng, rows):
    seconds = np.sort(rng.choice(60 * 86400, rows, replace=False))
    at = pd.Timestamp("2025-01-01") + pd.to_timedelta(seconds, unit="s")
    return pd.DataFrame({"at": at, "shop": rng.integers(0, 12, rows)})


rng = np.random.default_rng(7)
orders = log(rng, ROWS).assign(
    id=np.arange(ROWS),
    user=rng.integers(0, 60, ROWS),
    amount=rng.gamma(2, 30, ROWS).round(2),
    weight=np.where(rng.random(ROWS) < 0.1, np.nan, rng.random(ROWS)),
    bad=(rng.random(ROWS) < 0.3).astype(int),
)
prices = log(rng, 700).assign(price=rng.normal(100, 10, 700))


def joined(right=prices, **how):
    return pd.merge_asof(orders, right, on="at", by="shop", **how)["price"]


def fresh():
    return joined(tolerance=pd.Timedelta("1D"), allow_exact_matches=False)


def rolled(window="2D", how="mean", **options):
    def roll(rows):
        return rows.rolling(window, on="at", **options)["amount"].agg(how)

    return pd.concat(roll(rows) for _, rows in orders.groupby("shop")).sort_index()


def mean(**options):
    return rolled(closed="left", **options)


def left_out():
    by_user = orders.groupby("user")["bad"]
    return (by_user.transform("sum") - orders["bad"]) / (by_user.transform("count") - 1)


def out_of_fold(parts):
    def encode(part):
        others = orders[parts != part]
        return orders.loc[parts == part, "user"].map(others.groupby("user")["bad"].mean()).fillna(others["bad"].mean())

    return pd.concat(encode(part) for part in np.unique(parts)).sort_index()


def dealt(parts):
    return np.random.default_rng(parts).permutation(ROWS) % parts


def with_one_cell_moved(column):
    return column.where(column.index != column.last_valid_index(), 1e3)


LEAKS = [
    ("nearest-join", "price_last", lambda: joined(direction="nearest")),
    ("nearest-join", "fresh_last_1d", lambda: joined(direction="nearest", tolerance=pd.Timedelta("1D"))),
    ("nearest-join", "price_last", lambda: joined(direction="nearest").astype("float32")),
    ("forward-join", "price_last", lambda: joined(direction="forward")),
    ("forward-join", "price_last", lambda: joined(direction="forward").fillna(-1).round(2)),
    ("backward-fill", "fresh_last_1d", lambda: fresh().bfill()),
    ("backward-fill", "fresh_last_1d", lambda: fresh().groupby(orders["shop"]).bfill()),
    ("backward-fill", "price_last", lambda: joined().groupby(orders["shop"]).bfill()),
    ("backward-fill", "weight", lambda: orders["weight"].bfill()),
    ("backward-fill", "weight", lambda: orders.groupby("user")["weight"].bfill()),
    ("centred-window", "shop_mean_2d", lambda: rolled(center=True)),
    ("centred-window", "shop_count_2d", lambda: rolled(how="count", center=True)),
    ("centred-window", "shop_mean_last5", lambda: rolled(5, center=True)),
    ("includes-self", "shop_mean_last5", lambda: rolled(5)),
    ("includes-self", "shop_mean_2d", lambda: rolled(min_periods=3).astype("float32")),
    ("whole-history", "user_rate", lambda: orders.groupby("user")["bad"].transform("mean")),
    ("leave-one-out", "user_rate", left_out),
    ("out-of-fold", "user_rate", lambda: out_of_fold(dealt(5))),
    ("out-of-fold", "user_rate", lambda: out_of_fold(dealt(10)).astype("float32")),
    ("out-of-fold", "user_rate", lambda: out_of_fold(np.arange(ROWS) * 3 // ROWS)),
]
DOUBTS = [
    ("computed-fill", "shop_mean_2d", lambda: mean().fillna(mean().mean())),
    ("unexplained", "shop_mean_2d", lambda: with_one_cell_moved(mean().astype("float32"))),
    ("unexplained", "shop_mean_2d", lambda: mean().where(orders["bad"] == 0)),
    ("unexplained", "weight", lambda: orders["weight"].fillna(orders["bad"])),
    ("unexplained", "user_rate", lambda: orders["user"] / 61),
]
HARMLESS = [
    (["float32"], "shop_mean_2d", lambda: mean().astype("float32")),
    (["rounded"], "shop_mean_2d", lambda: mean().round(1)),
    (["filled-null"], "shop_mean_2d", lambda: mean().fillna(0)),
    (["filled-null"], "weight", lambda: orders["weight"].fillna(-999)),
    (["float32", "filled-null"], "price_last", lambda: joined().fillna(-1).astype("float32")),
    (["minimum-count"], "shop_mean_2d", lambda: mean(min_periods=3)),
    (["minimum-count"], "shop_mean_last5", lambda: mean(window=5)),
    (["minimum-count"], "shop_count_2d", lambda: mean(how="count")),
    (["minimum-count", "filled-null"], "shop_mean_2d", lambda: mean(min_periods=3).fillna(0)),
    (["forward-fill"], "weight", lambda: orders["weight"].ffill()),
]


def audit(folder, suffix, name, column):
    """The levels and causes of the findings on one column of a shuffled matrix, and the harmless differences."""
    orders.to_csv(folder / "orders.csv", index=False)
    prices.to_csv(folder / "prices.csv", index=False)
    (folder / "spec.toml").write_text(SPEC)
    matrix = pd.DataFrame({"id": orders["id"], name: column}).sample(frac=1, random_state=1)
    path = folder / f"matrix.{suffix}"
    matrix.to_csv(path) if suffix == "csv" else matrix.to_parquet(path)
    command = [BINARY, "audit", "spec.toml", "--matrix", path, "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode < 2, done.stderr
    report = json.loads(done.stdout)
    found = [(own["level"], own["cause"]) for own in report["findings"] if "cause" in own]
    notes = next(status["notes"] for status in report["checks"] if status["check"] == "foreign-matrix")
    start = f"harmless in `{name}`: "
    return found, [note.removeprefix(start).split(",")[0] for note in notes if note.startswith(start)]


@pytest.mark.parametrize(("cause", "name", "compute"), LEAKS)
def test_a_mistake_is_named(tmp_path, cause, name, compute):
    assert audit(tmp_path, "csv", name, compute()) == ([("fail", cause)], [])


@pytest.mark.parametrize(("cause", "name", "compute"), DOUBTS)
def test_a_doubtful_difference_warns(tmp_path, cause, name, compute):
    assert audit(tmp_path, "csv", name, compute()) == ([("warn", cause)], [])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(("kinds", "name", "compute"), HARMLESS)
def test_a_harmless_difference_is_a_note(tmp_path, suffix, kinds, name, compute):
    assert audit(tmp_path, suffix, name, compute()) == ([], kinds)


def test_a_frame_is_audited_with_a_file_of_waivers(tmp_path):
    frame = pd.DataFrame({"y": [0, 1] * 200, "copy": [0, 1] * 200, "other": [1, 2, 3, 4, 5] * 80})
    report = backfold.audit(matrix=frame, label="y")
    assert report.drop == ["copy"]
    checks = sorted({finding["check"] for finding in report.findings})
    waivers = tmp_path / "waivers.toml"
    waivers.write_text("".join(f'[[audit.allow]]\ncheck = "{check}"\nreason = "Known."\n' for check in checks))
    assert backfold.audit(matrix=frame, label="y", waivers=waivers).verdict == "pass"
