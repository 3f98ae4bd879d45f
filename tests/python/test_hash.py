"""The script that follows the docs gives the binary's hash."""

import pyarrow.parquet as pq
import pytest

from matrix_hash import matrix_hash

SPEC = """
sources.e = { path = "e.csv", time = "t", types = { t = "time", n = "int", s = "string" } }
features.f = { from = "e", windows = "last3", select = ["last_k(s, 2) AS texts", "top_k(date(t), 2) AS dates"] }
matrix = { from = "e", select = ["n", "s", "n / 7 AS x", "n > 5 AS b", "date(t) AS d", "f.*"] }
"""


@pytest.mark.parametrize("rows", [0, 13, 65_536 + 5])
def test_every_type_and_block_size(build, tmp_path, rows):
    lines = (f"{1_735_689_600.5 + 60 * row},{row % 11 or ''},{'é' * (row % 4)}\n" for row in range(rows))
    (tmp_path / "e.csv").write_text("t,n,s\n" + "".join(lines), encoding="utf-8")
    summary = build(SPEC)
    assert summary["rows"] == rows
    assert matrix_hash(pq.read_table(tmp_path / "out.parquet")) == summary["hash"]
    assert pq.read_metadata(tmp_path / "out.parquet").metadata[b"backfold.hash"].decode() == summary["hash"]
