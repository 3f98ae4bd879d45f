"""A matrix that pyarrow wrote again verifies if, and only if, its values are the same."""

import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import BINARY

SPEC = """
sources.e = { path = "e.csv", time = "t" }
features.f = { from = "e", windows = "last2", select = ["avg(n) AS mean", "sum(n/2) AS half", "last_k(s,2) AS texts"] }
matrix = { from = "e", select = ["s", "date(t) AS d", "f.*"] }
"""


@pytest.fixture
def rewrite(build, tmp_path):
    """Builds a matrix, writes it again with one column replaced, and gives what `verify` says."""
    (tmp_path / "e.csv").write_text("t,n,s\n" + "".join(f"2025-01-0{day}T10:00Z,{day},v{day}\n" for day in range(1, 6)))
    build(SPEC)

    def run(name=None, first=None, **options):
        table = pq.read_table(tmp_path / "out.parquet")
        if name:
            values = pa.array([first, *table[name].to_pylist()[1:]], table[name].type)
            table = table.set_column(table.column_names.index(name), name, values)
        pq.write_table(table, tmp_path / "out.parquet", **options)
        return subprocess.run([BINARY, "verify", "out.parquet"], cwd=tmp_path, capture_output=True, text=True)

    return run


def test_another_codec_and_row_group_size_change_nothing(rewrite):
    assert rewrite(compression="zstd", row_group_size=2, use_dictionary=False).returncode == 0


@pytest.mark.parametrize(
    ("name", "first"),
    [("f_mean_last2", float("nan")), ("f_half_last2", -0.0), ("s", "v1 "), ("d", None), ("f_texts_last2", None)],
)
def test_one_cell_is_enough(rewrite, name, first):
    done = rewrite(name, first)
    assert done.returncode == 1
    assert f"altered: {name}\n" in done.stdout
