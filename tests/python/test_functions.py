"""The functions that are named after DuckDB's, against DuckDB on seeded rows."""

import json
import random
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

PARTS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"]
OF_TIMES = [
    *(f"date_part('{part}', a)" for part in [*PARTS, "dow", "dayofweek", "isodow", "doy", "years", "days"]),
    *(f"date_diff('{part}', a, b)" for part in PARTS),
    "extract(month FROM a)",
    "week(a)",
    "quarter(a)",
    "dayofweek(a)",
    "last_day(a)",
    "strftime(a, '%Y-%m-%d %H:%M:%S.%f %j %a %A %b %B %y %I%p %G-%V-%u %U %W %w %%')",
]
OF_TEXT = [
    "left(s, n)",
    "right(s, n)",
    "strpos(s, part)",
    "string_split(s, part)",
    "regexp_replace(s, '(a+)(b?)', '<\\2\\1>')",
    "regexp_replace(s, 'A|é', '$1', 'gi')",
    "len(s)",
    "substring(s, abs(n) + 1, 2)",
    *(f"json_extract_string(j, '{path}')" for path in ["k", "$.k", "$.o.list[1]", "$.o", "$.o.list[9]", "$.flag"]),
]


def rows():
    rng = random.Random(1)

    def row():
        a = datetime(2019, 12, 20, tzinfo=UTC) + timedelta(days=rng.uniform(0, 2000))
        b = a + timedelta(seconds=rng.choice([-1, 1]) * 10 ** rng.uniform(-1, 8))
        s = "".join(rng.choices("aab é,", k=rng.randrange(1, 9))).strip() or "x"
        j = {"k": rng.choice([s, 7, None]), "o": {"list": [1, s]}, "flag": rng.random() < 0.5}
        text = json.dumps(j, separators=(",", ":"), ensure_ascii=False)
        return {"a": a, "b": b, "s": s, "part": rng.choice(["a", "ab", ","]), "n": rng.randint(-4, 4), "j": text}

    return pa.Table.from_pylist(sorted((row() for _ in range(500)), key=lambda row: row["a"]))


@pytest.mark.parametrize("calls, zone", [(OF_TIMES, "UTC"), (OF_TIMES, "America/New_York"), (OF_TEXT, "UTC")])
def test_calls_give_what_duckdb_gives(calls, zone, build, tmp_path):
    pq.write_table(rows(), tmp_path / "e.parquet")
    select = [f"{call} AS c{number}" for number, call in enumerate(calls)]
    build(f"""
        timezone = "{zone}"
        sources.e = {{ path = "e.parquet", time = "a" }}
        matrix = {{ from = "e", select = {json.dumps(select)} }}""")
    ours = pq.read_table(tmp_path / "out.parquet")
    connection = duckdb.connect()
    connection.sql(f"SET TimeZone = '{zone}'")
    theirs = connection.sql(f"SELECT {', '.join(select)} FROM '{tmp_path}/e.parquet'").fetchall()
    differing = [
        (call, got, row[number])
        for number, call in enumerate(calls)
        for got, row in zip(ours[f"c{number}"].to_pylist(), theirs, strict=True)
        if got != row[number]
    ]
    assert not {call: (got, want) for call, got, want in differing}
