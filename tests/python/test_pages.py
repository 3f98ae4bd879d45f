"""Other readers find in our Parquet pages what our Arrow file holds."""

import duckdb
import polars as pl
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

SPEC = """
sources.e = { path = "e.csv", time = "t" }
matrix.from = "e"
matrix.select = [
  "n", "s", "n % 2 AS bit", "n % 1000 - 500 AS narrow", "n * 1000003 AS wide", "n / 7 AS x", "n % 3 / 2 AS few",
  "7 AS same", "if(n < 0, n, NULL) AS none", "if(n < 50, s, NULL) AS early", "lpad(s, 99, 'é') AS long",
  "s || n AS own", "sqrt(n) AS noise", "n % 900 * 1000003 AS sparse", "if(n % 2 = 0, n % 700 / 7, NULL) AS prices",
  "n % 3 = 0 AS flag", "n < 0 AS never", "n >= 0 AS always", "date(event_time + n % 50 * interval '1d') AS day",
  "date(event_time + n * interval '1d') AS far", "if(n < 30000, 0, 1) AS steps",
]
"""


@pytest.mark.parametrize("rows", [1, 9, 505, 70_001])
def test_every_encoding_and_its_statistics(build, tmp_path, rows):
    lines = (f"{1_735_689_600 + row},{row if row % 7 != 3 else ''},k{row * row % 3001}\n" for row in range(rows))
    (tmp_path / "e.csv").write_text("t,n,s\n" + "".join(lines))
    build(SPEC), build(SPEC, out="out.arrow")
    path, want = tmp_path / "out.parquet", feather.read_table(tmp_path / "out.arrow")
    for got in (pq.read_table(path), pl.read_parquet(path).to_arrow(), duckdb.read_parquet(str(path)).to_arrow_table()):
        assert got.cast(want.schema).equals(want)
    group = pq.read_metadata(path).row_group(0)
    for place, name in enumerate(want.column_names):
        stated, bounds = group.column(place).statistics, pc.min_max(want[name]).as_py()
        assert group.column(place).compression == "SNAPPY"
        assert stated.null_count == want[name].null_count
        assert name == "long" or not stated.has_min_max or (stated.min, stated.max) == (bounds["min"], bounds["max"])
