"""A decimal is a float, unless it is a key that would lose digits."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SPEC = """
sources.e = { path = "e.parquet", time = "t" }
features.f = { from = "e", key = "k", select = "count(*) AS n" }
matrix = { from = "e", select = ["f.n", "k"] }
"""
LONG = ["1.5", "9007199254740992", "9007199254740993", "1.5"]


def write(folder, keys):
    times = [datetime(2025, 1, day + 1, tzinfo=UTC) for day in range(len(keys))]
    table = pa.table({"t": times, "k": pa.array(map(Decimal, keys), pa.decimal128(38, 9))})
    pq.write_table(table, folder / "e.parquet", row_group_size=1)


@pytest.mark.parametrize(
    ("keys", "read"),
    [
        (["1.5", "2", "3", "1.5"], [1.5, 2.0, 3.0, 1.5]),
        (LONG, ["1.5", "9007199254740992.0", "9007199254740993", "1.5"]),
    ],
)
def test_decimal_keys_stay_apart(build, cli, tmp_path, keys, read):
    write(tmp_path, keys)
    assert build(SPEC)["warnings"] == []
    matrix = pq.read_table(tmp_path / "out.parquet")
    assert (matrix["f_n"].to_pylist(), matrix["k"].to_pylist()) == ([0, 0, 0, 1], read)
    cli("verify", "out.parquet", "--rebuild")


def test_a_key_that_must_be_a_number_gets_a_warning(build, tmp_path):
    write(tmp_path, LONG)
    assert "keys may merge" in str(build(SPEC.replace('"k"]', '"k * 2 AS twice"]'))["warnings"])
