"""The Python package, as a notebook uses it."""

import gc
import json
import os
import re
import runpy
import tomllib
import uuid
from datetime import UTC, date, datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import FLIGHTS, ROOT

import backfold

SPEC = {
    "sources": {"e": {"time": "t", "known_later": {"y": "t + interval '1d'"}, "known_now": "user"}},
    "features": {"user": {"from": "e", "key": "user", "select": ["count(*) AS n", "last(big) AS big"]}},
    "matrix": {
        "from": "e",
        "ids": "user",
        "select": ["shop", "user.*", "big % 2 = 0 AS even"],
        "labels": ["y", "user IS NOT NULL AS positive"],
        "split": {"test": date(2025, 1, 5)},
    },
}
pytestmark = pytest.mark.filterwarnings("ignore::backfold.BackfoldWarning")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def events(**changes):
    columns = {
        "t": [datetime(2025, 1, day, tzinfo=UTC) for day in range(1, 9)],
        "user": list("abababab"),
        "shop": ["z", "y", None, "y", "x", "x", "y", "x"],
        "big": [2**60 + row for row in range(8)],
        "y": [True, False, None, True, False, True, False, True],
    }
    return pa.table(columns | changes)


def test_one_hash_from_csv_pandas_polars_and_arrow(flights, flights_hash):
    frame = pd.read_csv(FLIGHTS / "flights.csv.gz", dtype_backend="pyarrow")
    tables = [
        frame,
        frame.astype({"carrier": "category"}).set_index("time_hour"),
        pl.DataFrame(flights).cast({"origin": pl.Categorical}),
        flights.to_reader(max_chunksize=1000),
    ]
    assert backfold.build(FLIGHTS / "spec.toml").hash == flights_hash
    assert {backfold.build(FLIGHTS / "spec.toml", {"flights": table}).hash for table in tables} == {flights_hash}


def test_pandas_own_types_and_indexes():
    frame = pd.DataFrame({"t": pd.date_range("2025-01-01", periods=2)}).rename_axis("n")
    frame = frame.assign(few=pd.arrays.SparseArray([0, 7]), id=[uuid.UUID(int=1), None], mixed=[1, "a"])
    spec = {"sources": {"e": {"time": "t"}}, "matrix": {"from": "e", "select": ["n", "few", "id"]}}
    with pytest.warns(backfold.BackfoldWarning) as caught:
        matrix = backfold.build(spec, {"e": frame.assign(month=frame["t"].dt.to_period("M"))})
    assert [str(each.message).split()[0] for each in caught] == ["`mixed`", "`month`"]
    assert matrix.to_polars().drop("event_time").rows() == [(0, 0, str(uuid.UUID(int=1))), (1, 7, None)]
    assert backfold.diff(matrix, matrix.to_pandas().iloc[[0, 1]].set_axis([9, 3])).verdict == "same"
    with pytest.raises(TypeError, match="maps the names"):
        backfold.build(spec, frame)


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_duration_is_its_seconds_in_any_unit_and_format(unit):
    frame = pd.DataFrame({"t": ["2025-01-01"] * 3, "x": pd.to_timedelta(["1h", "-1ms", None]).as_unit(unit)})
    frame.to_parquet("e.parquet")
    spec = {"sources": {"e": {"path": "e.parquet", "time": "t"}}, "matrix": {"from": "e", "select": "x"}}
    for data in (None, {"e": frame}):
        assert backfold.build(spec, data).to_arrow()["x"].to_pylist() == [3600, -0.001, None]


def test_a_dict_is_a_spec_and_options_are_the_command_lines(cli):
    spec = tomllib.loads((FLIGHTS / "spec.toml").read_text())
    spec["matrix"]["where"] = None
    changes = {"features.airline.windows": ("1h", "2d"), "matrix.split": {"test": date(2013, 1, 2)}}
    matrix = backfold.build(spec, data_dir=FLIGHTS, until=datetime(2013, 1, 3, tzinfo=UTC), set=changes, threads=1)
    settings = ["--set=features.airline.windows=['1h', '2d']", "--set=matrix.split.test=2013-01-02"]
    assert matrix.hash in cli("build", FLIGHTS / "spec.toml", "--until=2013-01-03T00:00Z", *settings, "-o", "m.csv")
    with pytest.raises(TypeError, match="'thread'.* threads"):
        backfold.build(spec, thread=1)


@pytest.mark.parametrize("out", [None, "m.parquet", "m.csv", "-m.arrow"])
def test_every_library_gets_the_same_values(out):
    matrix = backfold.build(SPEC, {"e": events()}, out=out)
    want = [None, None, *(2**60 + row for row in range(6))]
    assert matrix.to_arrow()["user_big"].to_pylist() == matrix.to_polars()["user_big"].to_list() == want
    assert matrix.to_pandas()["user_big"].tolist()[2:] == want[2:]
    assert matrix.manifest == json.loads(Path(f"{os.fspath(matrix)}.manifest.json").read_text())
    assert matrix.manifest["inputs"][0]["path"] == "data[e]"
    assert matrix.manifest == backfold.build(SPEC, {"e": events()}).manifest


def test_a_matrix_that_was_replaced_is_not_read():
    first = backfold.build(SPEC, {"e": events()}, out="m.parquet")
    backfold.build(SPEC, {"e": events(user=list("aaaaaaab"))}, out="m.parquet")
    with pytest.raises(backfold.BackfoldError, match="no longer holds"):
        first.to_arrow()


def test_the_weights_of_a_sample_are_no_feature():
    changes = {"matrix.ids": "user", "matrix.sample": {"where": "NOT y", "keep": 0.8}}
    matrix = backfold.build(SPEC, {"e": events()}, set=changes)
    x, y = matrix.xy(label="y")
    assert "weight" not in x and not y.all()
    assert matrix.weights()[x.index].tolist() == [1 if label else 1.25 for label in y]
    assert set(backfold.build(SPEC, {"e": events()}).weights()) == {1}


def test_xy_has_only_features_and_settled_labels():
    matrix = backfold.build(SPEC, {"e": events()})
    (train, y), (test, _) = matrix.xy("train", label="y"), matrix.xy("test")
    assert list(train) == ["shop", "user_n", "user_big", "even"]
    assert (y.to_dict(), y.dtype) == ({0: True, 1: False}, bool)
    assert (train.index.tolist(), test.index.tolist()) == ([0, 1], [4, 5, 6])
    assert train.dtypes.equals(test.dtypes) and list(test["shop"].cat.categories) == ["x", "y", "z"]
    assert test.to_dict("list") == {
        "shop": ["x", "x", "y"],
        "user_n": [2, 2, 3],
        "user_big": [float(2**60)] * 3,
        "even": [1, 0, 1],
    }
    assert list(matrix.xy()[1]) == ["y", "positive"] and len(matrix.xy(label="positive")[0]) == 8
    for arguments, words in [({"split": "valid"}, "`valid`.*train"), ({"label": "n"}, "`n`.*y, positive")]:
        with pytest.raises(backfold.BackfoldError, match=words):
            matrix.xy(**arguments)


@pytest.mark.parametrize(
    ("spec", "data", "words"),
    [
        (SPEC, {"e": events().rename_columns({"user": "users"})}, "did you mean `users`"),
        (SPEC, {"ee": events()}, "did you mean `e`"),
        (SPEC, {"e": events(t=[None] * 7 + ["soon"])}, r"data\[e\], row 1: `time` is null"),
        (SPEC, {"e": pl.DataFrame(events()).lazy()}, "must be collected"),
        (SPEC, {"e": events().to_pandas().assign(shop=[1, "a"] * 4)}, "no column `shop`"),
        ({"matrix": {"select": {1, 2}}}, None, "a spec holds"),
        ("-none.toml", None, "cannot read the spec -none.toml"),
    ],
)
def test_errors_carry_the_message(spec, data, words, tmp_path):
    with pytest.raises(backfold.BackfoldError, match=words):
        backfold.build(spec, data, temp_dir=tmp_path)
    assert all(path.name.endswith("rejects.jsonl") for path in tmp_path.rglob("*") if path.is_file())


def test_warnings_point_at_the_caller_and_files_go_with_the_result(tmp_path):
    with pytest.warns(backfold.BackfoldWarning) as caught:
        matrix = backfold.build(SPEC, {"e": events()}, temp_dir=tmp_path)
    assert [(str(each.message), each.filename) for each in caught] == [
        ("`positive` is constant: always `true`", __file__)
    ]
    table = matrix.to_arrow()
    del matrix
    gc.collect()
    assert (list(tmp_path.iterdir()), table["user_n"].to_pylist()) == ([], [0, 0, 1, 1, 2, 2, 3, 3])


def test_an_audit_is_data_text_and_a_page(cli):
    report = backfold.audit(ROOT / "fixtures/leaky/spec.toml")
    assert (report.verdict, [finding["check"] for finding in report.findings]) == ("warn", ["late-arrival"])
    assert report.data == json.loads(cli("audit", ROOT / "fixtures/leaky/spec.toml", "--json"))
    assert repr(report) == cli("audit", ROOT / "fixtures/leaky/spec.toml").rstrip()
    assert "<svg" in report.html and report._repr_html_().count("<") == 2


def test_a_frame_is_audited_against_a_spec_or_alone():
    frame = backfold.build(SPEC, {"e": events()}).to_pandas()
    frame["user_n"] += 1
    report = backfold.audit(SPEC, {"e": events()}, matrix=frame)
    assert ("includes-self", ["user_n"]) in [(each.get("cause"), each["columns"]) for each in report.findings]
    leaky = pd.DataFrame({"y": [row % 3 == 0 for row in range(900)]}).assign(copy=lambda frame: frame["y"])
    assert backfold.audit(matrix=leaky, label="y").verdict == "fail"


def test_a_diff_takes_matrices_and_frames():
    old, new = (backfold.build(SPEC, {"e": table}) for table in (events().slice(0, 6), events()))
    assert [backfold.diff(*pair).verdict for pair in [(old, new), (new, new.to_polars())]] == ["appended", "same"]
    report = backfold.diff(new, backfold.build(SPEC, {"e": events(shop=list("qqqqqqqq"))}))
    assert report.verdict == "different" and "shop" in repr(report) and "| shop |" in report._repr_markdown_()


def test_the_example_trains_a_model_that_beats_chance(capsys):
    runpy.run_path(str(ROOT / "examples/flights.py"))
    verdict, score = capsys.readouterr().out.splitlines()
    assert verdict == "pass" and 0.6 < float(score.split()[-1]) < 0.9


def test_the_nightly_example_scores_each_next_day(capsys):
    runpy.run_path(str(ROOT / "examples/next_day.py"))
    lines = capsys.readouterr().out.splitlines()
    assert [line[:10] for line in lines] == ["2013-01-24", "2013-01-25"]
    assert all(int(line.split()[1]) > 1000 and 0.3 < float(line.split()[-1]) < 1 for line in lines)


def test_rows_to_score_are_typed_as_those_to_train_on():
    training = backfold.build(SPEC, {"e": events()})
    x, _ = training.xy(label="positive")
    pd.testing.assert_frame_equal(training.x().loc[x.index], x)

    later = events(shop=["y"] * 7 + ["new"])
    rows = backfold.build(SPEC, {"e": later}, no_labels=True, since=date(2025, 1, 7))
    assert rows.manifest["options"]["no_labels"] and list(rows.x()["shop"].cat.categories) == ["new", "y"]
    assert rows.x(training).dtypes.equals(x.dtypes)
    assert rows.x(training)["shop"].cat.codes.tolist() == [1, -1]
    with pytest.raises(backfold.BackfoldError, match="only one of the two matrices has the features even"):
        backfold.build(SPEC, {"e": later}, set={"matrix.select": ["shop", "user.*"]}).x(training)
    with pytest.raises(backfold.BackfoldError, match="`shop` is int64 here"):
        backfold.build(SPEC, {"e": events(shop=list(range(8)))}).x(training)


def test_check_explain_and_a_key_that_is_removed():
    report = backfold.check(SPEC, {"e": events()}, set={"matrix.split": None})
    looks_back = {column["name"]: column["looks_back"] for column in report.columns}
    assert "split" not in looks_back and looks_back["user_n"] == "all history" and "looks back" in repr(report)
    explained = backfold.explain(SPEC, {"e": events()}, row=3, column="user_n")
    assert "user_n" in repr(explained) and explained.data["row"] == 3
    with pytest.raises(TypeError, match="either"):
        backfold.explain(SPEC, {"e": events()})


def test_the_docs_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    exec("\n".join(blocks), names := {})
    assert len(names["x"]) == len(names["y"]) > 0
