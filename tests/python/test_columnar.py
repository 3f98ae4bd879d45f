"""Parquet and Arrow files that another library wrote."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

WHEN = datetime(2025, 3, 14, 10, tzinfo=UTC)

# Each column's array, and the value that its first row must become. The second row is null.
COLUMNS = {
    "small": (pa.array([-7, None], pa.int8()), -7),
    "unsigned": (pa.array([2**32 - 1, None], pa.uint32()), 2**32 - 1),
    "huge": (pa.array([2**64 - 1, None], pa.uint64()), str(2**64 - 1)),
    "single": (pa.array([0.5, float("nan")], pa.float32()), 0.5),
    "money": (pa.array([Decimal("19.99"), None], pa.decimal128(9, 2)), 19.99),
    "whole": (pa.array([Decimal(12), None], pa.decimal256(50, 0)), 12),
    "digits": (pa.array(["007", None]), "007"),
    "category": (pa.array(["a", None]).dictionary_encode(), "a"),
    "bytes": (pa.array(["é".encode(), None]), "é"),
    "day": (pa.array([date(2025, 3, 14), None]), date(2025, 3, 14)),
    "millis": (pa.array([WHEN, None], pa.timestamp("ms", "Asia/Tokyo")), WHEN),
    "nanos": (pa.array([WHEN, None], pa.timestamp("ns", "UTC")), WHEN),
    "tags": (pa.array([["x", None], None]), ["x", None]),
}

WRITERS = {
    **{
        f"{codec}.parquet": lambda table, path, codec=codec: pq.write_table(table, path, compression=codec)
        for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]
    },
    "int96.parquet": lambda table, path: pq.write_table(table, path, use_deprecated_int96_timestamps=True),
    "v2.parquet": lambda table, path: pq.write_table(table, path, data_page_version="2.0", row_group_size=1),
    "lz4.arrow": lambda table, path: feather.write_feather(table, path, compression="lz4"),
}


def spec(path, columns):
    return f"sources.e = {{ path = '{path}', time = 't' }}\nmatrix = {{ from = 'e', select = {columns!r} }}"


@pytest.mark.parametrize("name", WRITERS)
def test_types_and_codecs(build, tmp_path, name):
    arrays = {column: array for column, (array, _) in COLUMNS.items()}
    WRITERS[name](pa.table({"t": [WHEN, WHEN], "actor": [{"id": 4}, None], **arrays}), tmp_path / name)
    build(spec(name, ["actor.id", *COLUMNS]), "out.arrow")
    first, second = feather.read_table(tmp_path / "out.arrow").to_pylist()
    assert first == {"event_time": WHEN, "actor.id": 4} | {column: value for column, (_, value) in COLUMNS.items()}
    assert second == dict.fromkeys(first) | {"event_time": WHEN}


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())), "list<object>"),
        (pa.array([[[1]]]), "list<list<int>>"),
        (pa.array([b"\xff"]), "not text"),
        (pa.array([2**62], pa.timestamp("us")), "outside the years"),
    ],
)
def test_what_has_no_counterpart_is_refused_by_name_only_if_read(build, tmp_path, array, words):
    pq.write_table(pa.table({"t": [WHEN], "odd": array}), tmp_path / "e.parquet")
    error = build(spec("e.parquet", ["odd"]), status=2)
    assert "`odd`" in error and words in error
    assert build(spec("e.parquet", []))["rows"] == 1


def test_a_footer_that_counts_no_rows_loses_none(build, tmp_path):
    path = tmp_path / "e.parquet"
    pq.write_table(pa.table({"t": [WHEN] * 61}), path)
    # In Thrift's compact form, the file's count of rows is the i64 field just before the list of one row group.
    path.write_bytes(path.read_bytes().replace(b"\x16\x7a\x19\x1c", b"\x16\x00\x19\x1c"))
    assert pq.read_metadata(path).num_rows == 0
    assert build(spec("e.parquet", []))["rows"] == 61


IDS = [UUID("c4ca4238-a0b9-2382-0dcc-509a6f75849b"), UUID(bytes=b"sixteen letters!"), UUID(int=0)]


def read_everywhere(build, tmp_path, name, values):
    """Writes an array as a column, in a struct and in lists, and gives what is read from each of those."""
    columns = {
        "t": [WHEN] * len(values),
        "top": values,
        "outer": pa.StructArray.from_arrays([pa.array(range(len(values))), values], ["n", "inner"]),
        "short": pa.ListArray.from_arrays(range(len(values) + 1), values),
        "large": pa.LargeListArray.from_arrays(range(len(values) + 1), values),
        "fixed": pa.FixedSizeListArray.from_arrays(values, 1),
    }
    WRITERS[name](pa.table(columns), tmp_path / name)
    build(spec(name, ["top", "outer.inner", "short", "large", "fixed"]), "out.arrow")
    read = feather.read_table(tmp_path / "out.arrow").to_pydict()
    lists = [[item for (item,) in read[column]] for column in ("short", "large", "fixed")]
    return [read["top"], read["outer.inner"], *lists]


@pytest.mark.parametrize("name", ["zstd.parquet", "lz4.arrow"])
def test_a_uuid_is_its_text_and_other_bytes_are_not(build, tmp_path, name):
    ids = pa.array([each.bytes for each in IDS] + [None], pa.uuid())
    assert read_everywhere(build, tmp_path, name, ids) == [[*map(str, IDS), None]] * 5
    letters = pa.array([IDS[1].bytes], pa.binary(16))
    assert read_everywhere(build, tmp_path, name, letters) == [["sixteen letters!"]] * 5


def test_a_uuid_needs_no_arrow_schema(build, tmp_path):
    rows = duckdb.sql(f"SELECT DATE '2025-01-01' AS t, '{IDS[1]}'::UUID AS id, [id] AS ids, {{'id': id}} AS who")
    rows.write_parquet(str(tmp_path / "e.parquet"))
    build(spec("e.parquet", ["id", "ids", "who.id AS inner"]), "out.arrow")
    (row,) = feather.read_table(tmp_path / "out.arrow").to_pylist()
    assert [row["id"], *row["ids"], row["inner"]] == [str(IDS[1])] * 3


@pytest.mark.parametrize("name", ["zstd.parquet", "lz4.arrow"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_its_seconds_at_any_depth(build, tmp_path, name, unit):
    durations = pa.array([timedelta(seconds=90), None], pa.duration(unit))
    assert read_everywhere(build, tmp_path, name, durations) == [[90.0, None]] * 5
