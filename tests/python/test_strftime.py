"""Each strftime directive is read as Python and DuckDB read it, in `types` and in `strptime`."""

import csv
import random
from datetime import UTC, datetime, timedelta, timezone

import duckdb
import pyarrow.parquet as pq
import pytest

BOTH = [
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y-%m-%d %H:%M:%S,%f",
    "%Y%m%d%H%M%S%f",
    "%d/%m/%y %I:%M:%S %p",
    "%a, %d %b %Y %H:%M:%S %z",
    "%A %B %d %Y %H",
    "%Y-%m-%d%z",
    "%Y-%j %H:%M",
    "%Y %U %w",
    "%Y %W %w",
    "%G-W%V-%u",
    "%Y-%m-%d %H:%M %Z",
    "%Y-%m-%d %H%%",
    "%Y-%m",
    "%Y",
]
# These are English and American here, as in Python, and ISO in DuckDB.
ONLY_PYTHON = ["%c", "%x %X", "%F %T", "%D %R", "%e %h %Y %r", "%Y-%m-%dT%H:%M:%S%:z"]
ONLY_DUCKDB = ["%Y-%m-%d %H:%M:%S.%g", "%Y-%m-%d %H:%M:%S,%g", "%Y-%m-%d %H:%M:%S.%n", "%-d/%-m/%Y %-H:%-M:%-S"]
# What Python's strftime writes for them, and its strptime lacks.
SPELLED_OUT = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%D": "%m/%d/%y", "%R": "%H:%M", "%e": "%d", "%h": "%b"}
SPELLED_OUT |= {"%r": "%I:%M:%S %p", "%:z": "%z"}


def times(zones):
    seeded = random.Random(7)
    instants = [datetime(year, 1, 1, tzinfo=UTC) + timedelta(hours=12) for year in (1969, 2000, 2021, 2068)]
    instants += [datetime.fromtimestamp(seeded.uniform(0, 3e9), UTC) for _ in range(200)]
    return [instant.astimezone(timezone(timedelta(minutes=seeded.choice(zones)))) for instant in instants]


def by_python(text, form):
    for directive, spelled in SPELLED_OUT.items():
        form = form.replace(directive, spelled)
    read = datetime.strptime(text, form)
    return read if read.tzinfo else read.replace(tzinfo=UTC)


def by_duckdb(texts, form):
    database = duckdb.connect()
    database.execute("SET TimeZone = 'UTC'")
    micros = database.execute(f"SELECT epoch_us(strptime(unnest(?), '{form}'))", [texts]).fetchall()
    return [datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=count) for (count,) in micros]


def written(form):
    if form in ONLY_DUCKDB:
        walls = [time.replace(tzinfo=None) for time in times([0])]
        return [text for (text,) in duckdb.execute(f"SELECT strftime(unnest(?), '{form}')", [walls]).fetchall()]
    zones = [-480, 0, 330] if form.endswith("z") else [0]
    return [time.strftime(form.replace("%:z", time.isoformat()[-6:])) for time in times(zones)]


@pytest.mark.parametrize("form", BOTH + ONLY_PYTHON + ONLY_DUCKDB)
def test_a_format_is_read_as_others_read_it(build, tmp_path, form):
    texts = written(form)
    with open(tmp_path / "e.csv", "w", newline="") as file:
        csv.writer(file).writerows([("t", "a", "b"), *(("2025-01-01T00:00Z", text, text) for text in texts)])
    build(f"""
        sources.e = {{ path = "e.csv", time = "t", types = {{ a = "time:{form}", b = "string" }} }}
        matrix = {{ from = "e", select = ["a", "strptime(b, '{form}') AS b"] }}
    """)
    matrix = pq.read_table(tmp_path / "out.parquet")
    ours = matrix["a"].to_pylist()
    assert ours == matrix["b"].to_pylist()
    if form not in ONLY_DUCKDB:
        assert ours == [by_python(text, form) for text in texts]
    if form not in ONLY_PYTHON:
        assert ours == by_duckdb(texts, form)
