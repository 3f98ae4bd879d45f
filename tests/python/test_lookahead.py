"""The audit of a pipeline by running it: pandas and Polars, as commands and as functions."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import BINARY, ROOT

import backfold

SPEC = {
    "sources": {
        "orders": {"time": "t", "id": "id", "known_later": {"returned": "event_time + interval '2d'"}},
        "prices": {"time": "t"},
    },
    "matrix": {"from": "orders"},
}


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(1)
    start = pd.Timestamp("2025-01-01", tz="UTC")
    times = start + pd.to_timedelta(np.sort(random.integers(0, 30 * 86400, 3000)), unit="s")
    orders = pd.DataFrame({"id": range(3000), "t": times, "user": pd.Categorical(random.integers(0, 40, 3000))})
    orders = orders.assign(amount=random.gamma(2, 20, 3000), returned=random.integers(0, 2, 3000))
    prices = pd.DataFrame({"t": pd.date_range(start, periods=720, freq="h"), "price": random.random(720)})
    prices.loc[400, "price"] = None
    return {"orders": orders, "prices": prices.astype({"t": orders.t.dtype})}


def failing(report):
    return {
        column: finding["cause"]
        for finding in report.findings
        if finding["level"] == "fail"
        for column in finding["columns"]
    }


def test_the_readme_shows_what_is_printed():
    page = (ROOT / "README.md").read_text()
    command, shown = re.search(r"^\$ ([^\n]* -- python [^\n]*)\n(.*?)^```", page, re.M | re.S).groups()
    path = os.pathsep.join([str(Path(sys.executable).parent), str(Path(BINARY).parent), os.environ["PATH"]])
    printed = subprocess.run(command, shell=True, cwd=ROOT, env={"PATH": path}, capture_output=True, text=True)
    if "BLESS" in os.environ:
        (ROOT / "README.md").write_text(page.replace(f"{command}\n{shown}", f"{command}\n{printed.stdout}"))
    else:
        assert printed.stdout == shown and shown.startswith("FAIL"), printed.stderr


def test_a_function_is_run_on_the_frames_as_they_were_given(data):
    def features(orders, prices, scale=1):
        assert orders.user.dtype == "category" and orders.index.equals(pd.RangeIndex(len(orders)))
        user = orders.groupby("user")
        return pd.get_dummies(orders[["id"]].assign(week=orders.t.dt.strftime("%V"))).assign(
            so_far=user.amount.cumsum() * scale,
            price=pd.merge_asof(orders, prices.ffill(), on="t").price.astype("float32"),
            filled_back=pd.merge_asof(orders, prices.bfill(), on="t").price,
            share=orders.amount / user.amount.transform("sum"),
            last_returned=user.returned.shift(),
        )

    report = backfold.audit(SPEC, data, pipeline=features)
    assert failing(report) == {
        "filled_back": "looks-ahead",
        "share": "whole-history",
        "last_returned": "ignores-known-time",
    }
    evidence = {finding["columns"][0]: finding["evidence"][-1] for finding in report.findings}
    assert evidence["filled_back"] == "it reads later rows of `prices`"
    assert evidence["last_returned"] == "it reads `orders.returned` before it is known"


def test_polars_frames_a_dict_of_frames_and_rows_in_any_order(data):
    def features(frames):
        orders = frames["orders"].sort("id")
        columns = {"mean": pl.col("amount").rolling_mean_by("t", "1d").over("user"), "next": pl.col("amount").shift(-1)}
        return orders.select("id", **columns).sample(fraction=1, shuffle=True)

    frames = {
        name: pl.from_pandas(frame.astype({"user": int} if "user" in frame else {})) for name, frame in data.items()
    }
    assert failing(backfold.audit(SPEC, frames, pipeline=features)).keys() == {"next"}


def test_files_come_as_pandas_frames_and_a_source_that_is_not_taken_is_unchecked(data, tmp_path):
    for name, frame in data.items():
        frame.to_csv(tmp_path / f"{name}.csv", sep=";", index=False)
    paths = {f"sources.{name}.path": str(tmp_path / f"{name}.csv") for name in data}
    report = backfold.audit(SPEC, set=paths, pipeline=lambda orders: orders.assign(hour=orders.t.dt.hour), cuts=2)
    assert failing(report).keys() == {"returned"} and "`prices` is unchecked" in repr(report)


def test_an_exception_of_the_function_is_the_callers(data):
    with pytest.raises(ZeroDivisionError):
        backfold.audit(SPEC, data, pipeline=lambda orders: 1 / 0)
    with pytest.raises(backfold.BackfoldError, match="name each parameter"):
        backfold.audit(SPEC, data, pipeline=lambda left, right: left)
    with pytest.raises(backfold.BackfoldError, match="did not read the files"):
        backfold.audit(SPEC, data, pipeline=lambda orders: data["orders"])


@pytest.mark.parametrize("kind", ["parquet", "int96", "arrow"])
def test_a_columnar_copy_keeps_its_types(kind, cli, tmp_path):
    times = [datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=day) for day in range(3)]
    columns = {
        "t": times,
        "until": [datetime(9999, 12, 31, tzinfo=UTC)] * 3,
        "shop": pa.array(["a", "b", "a"]).dictionary_encode(),
        "sum": pa.array([Decimal("1.50")] * 3, pa.decimal128(9, 2)),
        "case": [{"no": day, "verdict": "ok"} for day in range(3)],
        "token": pa.array([UUID(int=7).bytes] * 3, pa.uuid()),
    }
    name = "e.arrow" if kind == "arrow" else "e.parquet"
    if kind == "arrow":
        with pa.ipc.new_file(tmp_path / name, pa.table(columns).schema) as file:
            file.write_table(pa.table(columns))
    else:
        pq.write_table(
            pa.table(columns), tmp_path / name, row_group_size=2, use_deprecated_int96_timestamps=kind == "int96"
        )
    late = "known_later.'case.verdict' = \"event_time + interval '1d'\""
    (tmp_path / "logs.toml").write_text(f"sources.e = {{ path = '{name}', time = 't', {late} }}\nmatrix.from = 'e'")
    script = f"cp $0 last-{name}; (echo t,f; echo 2025-01-02T00:00Z,1) > $1"
    cli("audit", "logs.toml", "--cuts=1", "--", "sh", "-c", script, "{e}", "{out}")

    def read(path):
        return (
            pa.ipc.open_file(path).read_all()
            if kind == "arrow"
            else pq.read_table(path, coerce_int96_timestamp_unit="us")
        )

    whole, cut = read(tmp_path / name), read(tmp_path / f"last-{name}")
    assert cut["case"].to_pylist() == [{"no": 0, "verdict": "ok"}, {"no": 1, "verdict": None}]
    assert cut["until"][0].as_py().year == 9999 and cut["sum"].to_pylist() == whole["sum"].to_pylist()[:2]
    assert kind == "int96" or (cut.schema == whole.schema and cut["token"].to_pylist() == [UUID(int=7)] * 2)
