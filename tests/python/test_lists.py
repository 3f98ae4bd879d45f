"""Lists of objects, as columnar files store them, against the same rows as JSON and against DuckDB."""

import json
import random
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from pyarrow import feather

SPEC = """
sources.e = {{ path = "{path}", time = "t" }}
events.lines = {{ from = "e", unnest = "cart.items" }}
events.parts = {{ from = "lines", unnest = "cart.items.parts" }}
[matrix]
from = "parts"
select = ["cart.items.sku AS sku", "cart.items.price AS price", "cart.items.parts.n AS n", "cart.items_index AS line"]
"""
WRITERS = {
    "e.parquet": lambda table, path: pq.write_table(table, path, row_group_size=7),
    "e.arrow": lambda table, path: feather.write_feather(table, path, chunksize=9),
    "e": lambda table, path: write_deltalake(path, table),
    "e.jsonl": lambda table, path: path.write_text(
        "".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist())
    ),
}


def orders():
    rng = random.Random(1)

    def some(make):
        return rng.choice([None, *([rng.choice([None, make(), make()]) for _ in range(n)] for n in range(4))])

    def item():
        parts = some(lambda: {"n": rng.randrange(9)})
        return {"sku": rng.choice(["a", "b", None]), "price": rng.randrange(99) / 4, "parts": parts}

    start = datetime(2025, 3, 14, tzinfo=UTC)
    return [{"t": start + timedelta(minutes=row), "cart": {"items": some(item)}} for row in range(200)]


@pytest.mark.parametrize("name", WRITERS)
def test_lists_within_lists_of_objects_are_unnested(name, build, tmp_path):
    rows = orders()
    WRITERS[name](pa.Table.from_pylist(rows), tmp_path / name)
    build(SPEC.format(path=name))
    want = [
        {"event_time": row["t"], "sku": item["sku"], "price": item["price"], "n": part and part["n"], "line": line}
        for row in rows
        for line, item in enumerate(row["cart"]["items"] or [], 1)
        for part in (item or {}).get("parts") or []
    ]
    assert len(want) > 50 and pq.read_table(tmp_path / "out.parquet").to_pylist() == want


def test_a_map_is_a_list_of_keys_and_values(build, tmp_path):
    maps = "(map {'a': 1, 'b': NULL}), (NULL), (map {'c': 3})"
    duckdb.sql(f"COPY (SELECT DATE '2025-03-14' AS t, m FROM (VALUES {maps}) v(m)) TO '{tmp_path}/e.parquet'")
    spec = """
        sources.e = { path = "e.parquet", time = "t" }
        events.pairs = { from = "e", unnest = "m" }
        matrix = { from = "pairs", select = ["m.key AS k", "m.value AS v"] }"""
    build(spec)
    assert pq.read_table(tmp_path / "out.parquet", columns=["k", "v"]).to_pydict() == {"k": [*"abc"], "v": [1, None, 3]}
    assert "has a field `valeu`" in build(spec.replace("m.value", "m.valeu"), status=2)


def test_a_stored_field_takes_a_declared_type_and_no_matrix_holds_an_object(build, tmp_path):
    table = pa.table({"t": ["2025-03-14"], "items": [[{"price": "1.50"}, {"price": None}]]})
    pq.write_table(table, tmp_path / "e.parquet")
    spec = """
        sources.e = { path = "e.parquet", time = "t", types."items.price" = "float" }
        matrix = { from = "e", select = "items.price AS prices" }"""
    build(spec)
    assert pq.read_table(tmp_path / "out.parquet")["prices"].to_pylist() == [[1.5, None]]
    assert "object" in build(spec.replace("items.price AS", "items AS"), status=2)
