"""Delta tables, as the `deltalake` package writes them."""

import json
import struct
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import FLIGHTS
from deltalake import DeltaTable, WriterProperties, write_deltalake

import backfold

pytestmark = pytest.mark.filterwarnings("ignore::backfold.BackfoldWarning")


def rows(numbers, **more):
    times = pa.array([datetime(2025, 1, 1 + n // 1440, n // 60 % 24, n % 60, tzinfo=UTC) for n in numbers])
    return pa.table({"t": times, "n": list(numbers), **more})


def spec(path, select="n", **keys):
    source = {"path": path, "format": "delta", "time": "t", **keys}
    return {"sources": {"e": source}, "matrix": {"from": "e", "select": select}}


def read(*arguments, **keys):
    return backfold.build(spec(*arguments, **keys)).to_arrow().drop_columns("event_time").to_pydict()


def commit(table, *actions):
    version = DeltaTable(table).version() + 1
    (table / f"_delta_log/{version:020}.json").write_text("".join(json.dumps(action) + "\n" for action in actions))


def actions(table, version):
    lines = (table / f"_delta_log/{version:020}.json").read_text().splitlines()
    return {kind: action for line in lines for kind, action in json.loads(line).items()}


@pytest.fixture
def table(tmp_path):
    return tmp_path / "my table"


def test_the_flights_give_the_hash_of_their_csv_and_a_warning_of_ties(table, flights, flights_hash):
    for start in range(0, len(flights), 10_000):
        write_deltalake(table, flights.slice(start, 10_000).combine_chunks(), mode="append")
    with pytest.warns(backfold.BackfoldWarning, match="no `order`, and has [0-9,]+ rows at the same time"):
        assert backfold.build(FLIGHTS / "spec.toml", set={"sources.flights.path": table}).hash == flights_hash


@pytest.mark.filterwarnings("error")
def test_with_an_order_compaction_changes_nothing(table):
    for ids in ([5, 4], [3, 2], [1, 0]):
        write_deltalake(table, rows([0, 1], id=ids), mode="append")
    before = read(table, "id", order="id")
    DeltaTable(table).optimize.z_order(["id"])
    assert read(table, "id", order="id") == before == {"id": [1, 3, 5, 0, 2, 4]}


def test_a_version_is_recorded_and_read_again(table, tmp_path, cli):
    write_deltalake(table, rows(range(3)))
    write_deltalake(table, rows(range(3, 5)), mode="append")
    (tmp_path / "spec.toml").write_text(cli("init", table.name))
    assert "at version 1: 5 rows in 2 files" in cli("build", "spec.toml", "-o", "m.csv")
    assert "up to date" in cli("build", "spec.toml", "-o", "m.csv")
    manifest = json.loads((tmp_path / "m.csv.manifest.json").read_text())
    assert [(entry["format"], entry["version"]) for entry in manifest["inputs"]] == [("delta", 1)] * 2

    DeltaTable(table).delete("n = 1")
    DeltaTable(table).create_checkpoint()
    assert [read(table, version=version)["n"] for version in (0, 1, None)] == [[0, 1, 2], [0, 1, 2, 3, 4], [0, 2, 3, 4]]
    cli("verify", "m.csv", "--rebuild")
    assert "at version 2: 4 rows" in cli("build", "spec.toml", "-o", "m.csv")

    DeltaTable(table).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    with pytest.raises(backfold.BackfoldError, match=r"cannot read .*my table/part-.*\.parquet"):
        read(table, version=0)
    with pytest.raises(backfold.BackfoldError, match=r"(?s)version 99 .*latest version is \d"):
        read(table, version=99)


def test_partitions_keep_their_types_and_new_columns_are_null_before(table):
    parts = {"code": ["7", "a/b=c d%", None], "day": [date(2025, 1, 1), None, date(2025, 1, 2)]}
    write_deltalake(table, rows(range(3), **parts), partition_by=list(parts))
    more = rows([3], code=["8"], day=[date(2025, 1, 3)], who=[{"id": 9, "tags": ["x"]}])
    write_deltalake(table, more, mode="append", schema_mode="merge")
    assert read(table, ["code", "day", "who.id AS id", "who.tags AS tags"]) == {
        "code": [*parts["code"], "8"],
        "day": [*parts["day"], date(2025, 1, 3)],
        "id": [None, None, None, 9],
        "tags": [None, None, None, ["x"]],
    }


def test_partitions_alone_can_be_read_and_the_folder_can_look_like_a_pattern(tmp_path):
    write_deltalake(tmp_path / "a", rows([0, 0, 1]), partition_by="t")
    assert read((tmp_path / "a").rename(tmp_path / "a[1]"), "minute(event_time) AS m", format=None) == {"m": [0, 0, 1]}


def replace_file(table, rows, **options):
    """Puts a file that pyarrow writes in place of the one that the table's first version has."""
    add, path = actions(table, 0)["add"], table / "other.parquet"
    pq.write_table(rows, path, **options)
    other = add | {"path": path.name, "size": path.stat().st_size}
    commit(table, {"remove": {"path": add["path"], "dataChange": True}}, {"add": other})
    return path


def test_int96_times_are_those_of_the_parquet_file(table):
    ends = [datetime(9999, 12, 31, tzinfo=UTC), datetime(1, 1, 1, tzinfo=UTC), None]
    data = rows(range(3), until=ends, span=[{"until": end} for end in ends], every=[[end] for end in ends])
    write_deltalake(table, data)
    path = replace_file(table, data, use_deprecated_int96_timestamps=True, store_schema=False, row_group_size=2)
    select = ["until", "span.until AS inner", "every"]
    want = {"until": ends, "inner": ends, "every": [[end] for end in ends]}
    assert read(table, select, timezone="Asia/Tokyo") == read(path, select, format="parquet") == want


def test_a_file_whose_footer_counts_no_rows_loses_none(table):
    write_deltalake(table, rows(range(61)))
    path = replace_file(table, rows(range(61)))
    path.write_bytes(path.read_bytes().replace(b"\x16\x7a\x19\x1c", b"\x16\x00\x19\x1c"))
    assert pq.read_metadata(path).num_rows == 0
    assert read(table)["n"] == list(range(61))


def test_a_narrower_file_has_the_table_s_types(table):
    write_deltalake(table, rows([0], x=[0.5]))
    replace_file(table, rows([0], x=pa.array([2], pa.int32())))
    assert repr(read(table, "x")) == "{'x': [2.0]}"


def partitioned(table, values, text):
    """A table of one row, whose log has `text` for the partition `p`."""
    write_deltalake(table, rows([0], p=values), partition_by="p")
    commit(table, {"add": actions(table, 0)["add"] | {"partitionValues": {"p": text}}})


@pytest.mark.parametrize(
    ("zone", "text", "hour"),
    [
        ("UTC", "2025-01-01 12:00:00", 3),
        ("UTC", "2025-01-01 12:00:00.0", 3),
        ("UTC", "2025-01-01T12:00:00.000000Z", 12),
        ("UTC", "2025-01-01T12:00:00+02:00", 10),
        (None, "2025-01-01 12:00:00", 3),
        (None, "2025-01-01 12:00:00.000000", 3),
    ],
)
def test_a_partition_s_time_with_no_offset_is_in_the_source_s_zone(table, zone, text, hour):
    partitioned(table, pa.array([0], pa.timestamp("us", zone)), text)
    assert read(table, ["p", "t"], timezone="Asia/Tokyo") == {
        "p": [datetime(2025, 1, 1, hour, tzinfo=UTC)],
        "t": [datetime(2025, 1, 1, tzinfo=UTC)],
    }


def test_a_partition_s_time_from_delta_rs_is_in_utc(table):
    times = [datetime(2025, 1, 1, 12, microsecond=micros, tzinfo=UTC) for micros in (0, 500_000, 123_456)]
    write_deltalake(table, rows(range(3), p=times), partition_by="p")
    assert read(table, "p", timezone="Asia/Tokyo") == {"p": times}


def test_a_binary_partition_is_its_text_from_either_writer(table, tmp_path):
    write_deltalake(table, rows(range(3), p=[b"ab", "é".encode(), None]), partition_by="p")
    assert read(table, "p") == {"p": ["ab", "é", None]}
    partitioned(tmp_path / "spark", [b"."], "é")
    assert read(tmp_path / "spark", "p") == {"p": ["é"]}
    write_deltalake(tmp_path / "odd", rows([0], p=[b"\xff"]), partition_by="p")
    with pytest.raises(backfold.BackfoldError, match="not text"):
        read(tmp_path / "odd", "p")


@pytest.mark.parametrize("name", ["my%20table", "100%", "a%2Fb #1?", "day=1%3A2/é"])
def test_a_folder_s_name_is_not_a_url(table, tmp_path, name):
    parts = ["a b", "a%20b", "a:b"]
    write_deltalake(table, rows(range(3), p=parts), partition_by="p")
    DeltaTable(table).create_checkpoint()
    write_deltalake(table, rows([3], p=["%"]), mode="append")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    assert read(table.rename(tmp_path / name), "p") == {"p": [*parts, "%"]}


def test_a_link_or_the_working_directory_does_not_hide_a_table(table, tmp_path, monkeypatch):
    write_deltalake(table, rows([0], p=["a"]), partition_by="p")
    (tmp_path / "link").symlink_to(table / "p=a")
    monkeypatch.chdir(table / "p=a")
    for path in (tmp_path / "link", "*.parquet"):
        with pytest.raises(backfold.BackfoldError, match="takes in files of the Delta table"):
            read(path, format=None)


def test_a_table_with_no_rows_has_its_columns(table):
    DeltaTable.create(table, rows([0]).schema)
    assert read(table) == {"n": []}


def z85(data):
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    words = struct.iter_unpack(">I", data + bytes(-len(data) % 4))
    return "".join(digits[word // 85**power % 85] for (word,) in words for power in range(4, -1, -1))


@pytest.mark.parametrize("group_rows", [70_000, 32_768])
def test_deletion_vectors_hide_rows_and_the_others_keep_their_numbers(table, group_rows):
    """`deltalake` deletes by rewriting files, so the vector is added here as the protocol describes it."""
    count, gone = 70_000, [0, 2, 65_535, 65_536, 65_538]
    times = pa.array(range(count), pa.timestamp("us", "UTC"))
    write_deltalake(
        table,
        pa.table({"t": times, "n": range(count)}),
        configuration={"delta.enableDeletionVectors": "true"},
        writer_properties=WriterProperties(max_row_group_size=group_rows),
    )
    # Roaring's portable form: one bitmap of two array containers, with their keys, sizes, offsets and values.
    bitmap = struct.pack(
        "<IQI II 4H 2I 5H", 1681511377, 1, 0, 12346, 2, 0, 2, 1, 1, 24, 30, *(n % 65_536 for n in gone)
    )
    vector = {"storageType": "i", "pathOrInlineDv": z85(bitmap), "sizeInBytes": len(bitmap), "cardinality": len(gone)}
    add = actions(table, 0)["add"]
    commit(table, {"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}})
    assert read(table)["n"] == [n for n in range(count) if n not in gone]
    assert len(read(table, version=0)["n"]) == count
    with pytest.raises(backfold.BackfoldError, match=r"(?s)1 reject in 69,995 rows.*parquet, row 65538: the check"):
        read(table, checks="n NOT IN (2, 65537)")


def test_a_renamed_column_is_read_by_its_new_name(table):
    partitioned(table, pa.array([0], pa.timestamp("us", "UTC")), "2025-01-01 12:00:00")
    metadata = actions(table, 0)["metaData"]
    schema = json.loads(metadata["schemaString"])
    for number, field in enumerate(schema["fields"], 1):
        field["metadata"] = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": field["name"]}
    schema["fields"][1]["name"] = "count"
    schema["fields"][2]["name"] = "hour"
    mapping = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "3"}
    metadata |= {"schemaString": json.dumps(schema), "configuration": mapping, "partitionColumns": ["hour"]}
    commit(table, {"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}}, {"metaData": metadata})
    assert read(table, ['"count"', '"hour"'], timezone="Asia/Tokyo") == {
        "count": [0],
        "hour": [datetime(2025, 1, 1, 3, tzinfo=UTC)],
    }


def test_what_cannot_be_read_rightly_is_refused(table, tmp_path):
    write_deltalake(table, rows(range(2)))
    for path, keys, words in [
        (table / "*.parquet", {"format": None}, "takes in files of the Delta table"),
        (tmp_path, {"format": None}, "takes in files of the Delta table"),
        (tmp_path, {}, "is no Delta table"),
        ([table, table], {}, "one Delta table"),
        (table, {"format": "parquet", "version": 0}, "reads no Delta table"),
    ]:
        with pytest.raises(backfold.BackfoldError, match=words):
            read(path, **keys)
    commit(table, {"add": actions(table, 0)["add"] | {"path": "s3://other/a.parquet?signature=hush"}})
    with pytest.raises(backfold.BackfoldError, match="another store: s3://other/a.parquet\n"):
        read(table)
    commit(
        table,
        {
            "protocol": {
                "minReaderVersion": 3,
                "minWriterVersion": 7,
                "readerFeatures": ["warp"],
                "writerFeatures": ["warp"],
            }
        },
    )
    with pytest.raises(backfold.BackfoldError, match="warp"):
        read(table)
