"""Inputs and outputs in S3, against a real server."""

import json
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import FLIGHTS, TARGET
from deltalake import DeltaTable, write_deltalake
from pyarrow import feather, fs
from servers import KEY, SECRET, Relay, Seaweed
from test_cluster import Scheduler

import backfold
from backfold import _cluster

pytestmark = pytest.mark.filterwarnings("ignore::backfold.BackfoldWarning")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    program = shutil.which("weed") or shutil.which("weed", path=TARGET / "seaweedfs/bin")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("SeaweedFS is not installed; scripts/test does that")
    server = Seaweed(program, tmp_path_factory.mktemp("seaweed"))
    server.start()
    try:
        server.wait_until_ready()
        yield server
    finally:
        server.stop()


@pytest.fixture(autouse=True)
def relay(server, monkeypatch):
    with Relay(server.port) as relay:
        settings = {
            "ENDPOINT_URL": relay.address,
            "ACCESS_KEY_ID": KEY,
            "SECRET_ACCESS_KEY": SECRET,
            "REGION": "us-east-1",
        }
        for name, value in settings.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        yield relay
        relay.shutdown()


def spec(path, select="x"):
    return {"sources": {"e": {"path": path, "time": "t"}}, "matrix": {"from": "e", "select": select}}


def noise(rows, names, seed=0):
    random = np.random.default_rng(seed)
    times = pa.array(np.arange(rows), pa.timestamp("us", "UTC"))
    return pa.table({"t": times, **{name: random.random(rows) for name in names}})


def put_parquet(server, path, table):
    pq.write_table(table, path, filesystem=server.files, row_group_size=100_000, use_dictionary=False)


def test_the_flights_give_one_hash_in_every_format(server, flights, flights_hash, tmp_path):
    server.put("lake/flights/é 1.csv.gz", (FLIGHTS / "flights.csv.gz").read_bytes())
    put_parquet(server, "lake/flights/all.parquet", flights)
    feather.write_feather(flights, tmp_path / "all.arrow", chunksize=5000)
    server.put("lake/flights/all.arrow", (tmp_path / "all.arrow").read_bytes())
    write_deltalake(tmp_path / "delta", flights.combine_chunks(), partition_by="year")
    fs.copy_files(str(tmp_path / "delta"), "lake/flights/a table", destination_filesystem=server.files)
    for name in ["é 1.csv.gz", "all.parquet", "all.arrow", "a table"]:
        matrix = backfold.build(FLIGHTS / "spec.toml", set={"sources.flights.path": f"s3://lake/flights/{name}"})
        assert matrix.hash == flights_hash, name
    with pytest.raises(backfold.BackfoldError, match="takes in files of the Delta table s3://lake/flights/a table"):
        backfold.build(spec("s3://lake/flights"))


def test_folders_and_patterns_match_what_they_would_on_a_disk(server, tmp_path):
    names = [
        "k=2/b10.csv",
        "k=2/b9.csv",
        "k=a%20b/c.csv",
        "k=2/_tmp/d.csv",
        "_SUCCESS",
        "k=2/.e.csv",
        "../logs2/k=3/f.csv",
    ]
    for number, name in enumerate(names):
        path = (tmp_path / "logs" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"t,x\n2025-01-01,{number}\n")
    fs.copy_files(str(tmp_path), "lake/tree", destination_filesystem=server.files)
    for path, want in {"logs": [1, 0, 2], "logs/": [1, 0, 2], "./logs/k=2/b?.csv": [1], "log*/*": [1, 0, 2, 6]}.items():
        here, there = (backfold.build(spec(path, ["x", "k"]), data_dir=root) for root in (tmp_path, "s3://lake/tree"))
        assert there.hash == here.hash and there.to_arrow()["x"].to_pylist() == want, path
        assert [each["path"] for each in there.manifest["inputs"]] == [each["path"] for each in here.manifest["inputs"]]


def test_a_delta_table_is_read_whole_and_can_be_rebuilt(server, cli, tmp_path):
    data = noise(4, "x").append_column("k", pa.array(["a b"] * 4)).append_column("n", pa.array(range(4)))
    write_deltalake(tmp_path / "table", data, partition_by=["k"])
    DeltaTable(tmp_path / "table").delete("n = 1")
    for path in (tmp_path / "table").rglob("*.*"):
        server.put(f"lake/deep/my%20table/{path.relative_to(tmp_path / 'table')}", path.read_bytes())
    table = "s3://lake/deep/my%20table"
    assert backfold.build(spec(table, "n"), out=tmp_path / "m.arrow").to_arrow()["n"].to_pylist() == [0, 2, 3]
    cli("verify", "m.arrow", "--rebuild")
    for path in (f"{table}/k=a%20b", f"{table}/k=a%20b/*.parquet"):
        with pytest.raises(backfold.BackfoldError, match=f"takes in files of the Delta table {table}"):
            backfold.build(spec(path))
    raw = {"sources.e.format": "parquet"}
    assert backfold.build(spec(f"{table}/k=a%20b"), set=raw).to_arrow().num_rows == 7


def test_a_public_bucket_needs_no_credentials(server, monkeypatch):
    server.files.create_dir("public")
    put_parquet(server, "public/logs/e.parquet", noise(3, "x"))
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert backfold.build(spec("s3://public/logs")).to_arrow().num_rows == 3
    with pytest.raises(backfold.BackfoldError, match="403"):
        backfold.build(spec("s3://lake/ready"))


def test_only_the_columns_that_are_read_are_fetched(server, relay):
    put_parquet(server, "lake/wide.parquet", noise(200_000, "abcdefghx"))
    backfold.build(spec("s3://lake/wide.parquet"))
    assert relay.received < server.files.get_file_info("lake/wide.parquet").size / 4


def test_an_output_is_an_object_that_every_command_takes(server, cli, tmp_path):
    server.put("lake/in/e.csv", b"t,x,y\n2025-01-01,1,true\nnever,2,true\n2025-01-02,3,false\n")
    text = "sources.e = { path = 's3://lake/in', time = 't', max_rejects = 1 }\n"
    text += "matrix = { from = 'e', select = 'x', labels = 'y' }"
    (tmp_path / "spec.toml").write_text(text)
    for out in ("m.csv", "s3://lake/out/m.csv"):
        assert "Wrote" in cli("build", "spec.toml", "-o", out)
        assert "up to date" in cli("build", "spec.toml", "-o", out)
    for name in ("m.csv", "m.csv.manifest.json", "m.csv.rejects.jsonl"):
        assert server.get(f"lake/out/{name}") == (tmp_path / name).read_bytes()
    cli("verify", "s3://lake/out/m.csv", "--rebuild")
    cli("diff", "m.csv", "s3://lake/out/m.csv")
    cli("audit", "spec.toml", "--matrix", "s3://lake/out/m.csv")
    assert "picked up as an input" in cli("build", "spec.toml", "-o", "s3://lake/in/m.csv", status=2)

    server.put("lake/in/e.csv", b"t,x,y\n2025-01-01,1,true\n2025-01-02,4,false\n")
    assert "s3://lake/in/e.csv" in cli("verify", "s3://lake/out/m.csv", "--rebuild", status=1)
    assert "Wrote" in cli("build", "spec.toml", "-o", "s3://lake/out/m.csv")
    listed = server.files.get_file_info(fs.FileSelector("lake/out"))
    assert sorted(each.base_name for each in listed) == ["m.csv", "m.csv.manifest.json"]


def test_a_large_output_goes_up_in_parts():
    table = noise(300_000, "abcdefg")
    matrix = backfold.build(spec(None, list("abcdefg")), {"e": table}, out="s3://lake/large.arrow")
    assert matrix.to_arrow().drop_columns("event_time").equals(table.drop_columns("t"))


def test_a_cluster_reads_and_writes_objects(server, cli):
    put_parquet(server, "lake/shared/e.parquet", noise(1000, "x"))
    text = "sources.e = { path = 'e.parquet', time = 't' }\nmatrix = { from = 'e', select = 'x' }"
    server.put("lake/parts/part-00007.parquet", b"of an earlier build")
    _cluster.drive(["-", "--data-dir=s3://lake/shared", "--output=s3://lake/parts", "--tasks=2"], text, Scheduler())
    cli("verify", "s3://lake/parts", "--rebuild", "--data-dir", "s3://lake/shared")


def test_an_object_that_changes_during_the_read_fails_the_build(server, relay, tmp_path):
    put_parquet(server, "lake/moving.parquet", noise(600_000, "x"))
    relay.after.append((200_000, lambda: put_parquet(server, "lake/moving.parquet", noise(600_000, "x", seed=1))))
    with pytest.raises(backfold.BackfoldError, match="moving.parquet changed while it was being read"):
        backfold.build(spec("s3://lake/moving.parquet"), out=tmp_path / "m.parquet", threads=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "path", "out", "words"),
    [
        ({"SECRET_ACCESS_KEY": "hush-wrong"}, "s3://lake/a.csv", None, "access is denied"),
        ({"SECRET_ACCESS_KEY": "hush-wrong", "SESSION_TOKEN": "hush-token"}, "s3://lake/in/*", None, "403"),
        ({"ACCESS_KEY_ID": "hush-who"}, "s3://lake/folder", None, "403"),
        ({}, f"s3://{KEY}:{SECRET}@lake/a.csv", None, "credentials go in AWS_ACCESS_KEY_ID"),
        ({}, "s3://lake/none.csv", None, "no file matches s3://lake/none.csv"),
        ({}, "s3://pond/a.csv", None, "NoSuchBucket|no file matches"),
        ({}, "gs://lake/a.csv", None, "found gs://"),
        (
            {"SECRET_ACCESS_KEY": "hush-wrong"},
            None,
            "s3://lake/m.csv",
            "cannot write s3://lake/m.csv: access is denied",
        ),
    ],
)
def test_failures_are_named_and_credentials_never(changes, path, out, words, monkeypatch):
    for name, value in changes.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    with pytest.raises(backfold.BackfoldError, match=words) as caught:
        backfold.build(spec(path), None if path else {"e": noise(2, "x")}, out=out)
    assert "hush" not in str(caught.value) and KEY not in str(caught.value)


def test_a_read_outlasts_a_restart_of_the_server(server, relay):
    table = noise(600_000, "x")
    put_parquet(server, "lake/steady.parquet", table)
    relay.after.append((500_000, lambda: (server.stop(), server.start())))
    matrix = backfold.build(spec("s3://lake/steady.parquet"), threads=1)
    assert not relay.after and matrix.to_arrow()["x"].equals(table["x"])
    recorded = json.dumps(matrix.manifest)
    assert "etag:" in recorded and not any(word in recorded for word in (KEY, SECRET, "127.0.0.1"))
