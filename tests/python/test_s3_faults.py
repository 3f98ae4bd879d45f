"""Odd keys, slow links and failures in S3, against a mock."""

import io
import re

import pyarrow.parquet as pq
import pytest
from pyarrow import feather
from servers import KEY, SECRET, Mock
from test_s3 import noise, spec

import backfold

pytestmark = pytest.mark.filterwarnings("ignore::backfold.BackfoldWarning")


@pytest.fixture(autouse=True)
def mock(monkeypatch):
    with Mock() as mock:
        settings = {"ENDPOINT_URL": mock.address, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}
        for name, value in settings.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        yield mock
        mock.shutdown()


def parquet(table):
    pq.write_table(table, file := io.BytesIO(), use_dictionary=False)
    return file.getvalue()


def count(path):
    return backfold.build(spec(f"s3://lake/{path}")).to_arrow().num_rows


@pytest.mark.parametrize("marker", ["events.parquet/", "events.parquet", "events.parquet_$folder$"])
def test_a_folder_s_marker_is_no_file(mock, marker):
    mock.objects = {f"logs/{marker}": b"", "logs/events.parquet/a&b %41.parquet": parquet(noise(3, "x"))}
    assert [count(path) for path in ("logs", "logs/events.parquet", "logs/*.parquet")] == [3, 3, 3]


def test_an_empty_file_is_no_marker(mock):
    mock.objects = {"logs/a.parquet": parquet(noise(3, "x")), "logs/b.parquet": b""}
    for path in ("logs", "logs/b.parquet"):
        with pytest.raises(backfold.BackfoldError, match="cannot read s3://lake/logs/b.parquet"):
            count(path)


def test_an_odd_key_matters_only_if_it_would_be_read(mock):
    log = parquet(noise(3, "x"))
    mock.objects = {"logs/a.parquet": log, "logs//": b"", "logs/_tmp//b.parquet": log, "logs/z.parquet": log}
    assert count("logs") == 6
    mock.objects |= {"logs//notes.txt": b"hello", "logs/tab\t.txt": b"hello"}
    assert count("logs/*.parquet") == 6
    mock.objects["logs//c.parquet"] = log
    with pytest.raises(backfold.BackfoldError, match='cannot read "s3://lake/logs//c.parquet"'):
        count("logs/*.parquet")


def test_the_right_to_list_one_folder_is_enough(mock):
    mock.objects, mock.listable = {"team/logs/a.parquet": parquet(noise(3, "x"))}, "team/logs/"
    assert count("team/logs") == 3


@pytest.mark.parametrize("rows", [200_000, 600_000], ids=["whole", "in parts"])
def test_a_slow_upload_has_not_stalled(mock, monkeypatch, rows):
    monkeypatch.setenv("AWS_READ_TIMEOUT", "2s")
    mock.pause, table = 0.06, noise(rows, "x")
    backfold.build(spec(None), {"e": table}, out="s3://lake/m.arrow")
    assert feather.read_table(io.BytesIO(mock.objects["m.arrow"]))["x"].equals(table["x"])


def test_a_slow_download_has_not_stalled(mock, monkeypatch):
    monkeypatch.setenv("AWS_READ_TIMEOUT", "1s")
    mock.pause, mock.objects = 0.1, {"e.parquet": parquet(noise(150_000, "x"))}
    assert count("e.parquet") == 150_000


@pytest.mark.parametrize("fault", ["stall", 503])
def test_a_transfer_is_tried_again_and_then_given_up_on(mock, monkeypatch, cli, fault):
    monkeypatch.setenv("AWS_READ_TIMEOUT", "1s")
    mock.faults = [fault]
    backfold.build(spec(None), {"e": noise(3, "x")}, out="s3://lake/m.parquet")
    mock.faults.append(fault)
    cli("verify", "s3://lake/m.parquet")
    assert not mock.faults
    mock.objects["e.csv"], mock.faults = b"t,x\n2025-01-01,1\n", [fault] * 1000
    with pytest.raises(backfold.BackfoldError, match="stalled for 1s" if fault == "stall" else "answered 503"):
        count("e.csv")


@pytest.mark.parametrize("fault", ["stall", 403])
def test_a_matrix_that_cannot_be_uploaded_is_kept(mock, monkeypatch, cli, tmp_path, fault):
    monkeypatch.setenv("AWS_READ_TIMEOUT", "500ms")
    (tmp_path / "e.csv").write_text("t,x\n2025-01-01,1\n")
    (tmp_path / "spec.toml").write_text("sources.e = { path = 'e.csv', time = 't' }\nmatrix.from = 'e'")
    (tmp_path / "temp").mkdir()
    command = ["build", "spec.toml", "-o", "s3://lake/m.parquet", "--temp-dir", tmp_path / "temp"]
    mock.faults = [fault] * 1000
    kept = re.search(r"is kept in (\S+)", cli(*command, status=2))[1]
    assert not mock.objects
    cli("verify", f"{kept}/m.parquet", "--rebuild")
    mock.faults = []
    cli(*command)
    assert [str(path) for path in (tmp_path / "temp").iterdir()] == [kept]
