"""The same rows in every format, as other programs write them, and through pipes."""

import csv
import datetime
import gzip
import io
import json
import os
import shutil
import subprocess
import tempfile
import xml.etree.ElementTree as ET
import zipfile

import blake3
import openpyxl
import pytest
from conftest import BINARY, TARGET

START = datetime.datetime(2025, 3, 14)
SHOPS = ["café", 'the "Bar", <b> & co', "two\nlines", None]
ROWS = [
    {"at": START + datetime.timedelta(minutes=720 * n), "shop": SHOPS[n % 4], "code": f"00{n % 3}", "x": n / 8 - 2}
    for n in range(40)
]
SPEC = """
features.f = { from = "e", key = "code", windows = ["2d"], select = ["sum(x) AS s", "last(shop) AS shop"] }
matrix = { from = "e", select = ["shop", "code", "x", "f.*"] }
[sources.e]
time = "at"
"""


def as_csv():
    text = io.StringIO()
    writer = csv.DictWriter(text, ROWS[0])
    writer.writeheader()
    writer.writerows(ROWS)
    return text.getvalue().encode()


def as_json(value, **options):
    return json.dumps(value, default=str, **options).encode()


def as_xml(encoding):
    log = ET.Element("{urn:shop}log")
    for row in ROWS:
        sale = ET.SubElement(log, "{urn:shop}sale", at=row["at"].isoformat(), code=row["code"])
        ET.SubElement(sale, "{urn:shop}x").text = str(row["x"])
        if row["shop"]:
            ET.SubElement(sale, "shop").text = row["shop"]
    return ET.tostring(log, encoding, xml_declaration=True)


def as_workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["notes"])
    sheet = workbook.create_sheet("Sales")
    sheet.append(list(ROWS[0]))
    for row in ROWS:
        sheet.append(list(row.values()))
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


FILES = {
    "array.json": (as_json(ROWS, indent=2), ""),
    "packed.json": (b"".join(map(as_json, ROWS)), ""),
    "document.json.gz": (gzip.compress(as_json({"n": [1], "log": {"Records": ROWS}})), 'record = "log.Records"'),
    "log.xml": (as_xml("utf-8"), 'record = "sale"'),
    "latin.xml": (as_xml("iso-8859-1"), 'record = "sale"'),
    "wide.xml": (as_xml("utf-16"), 'record = "sale"'),
    "book.xlsx": (as_workbook(), 'sheet = "Sales"'),
    "logs.zip": (zipped({"a/1.json": as_json(ROWS[:9]), "b.json": as_json(ROWS[9:]), "__MACOSX/._b.json": "\0"}), ""),
    "books.zip": (zipped({"book.xlsx": as_workbook()}), 'sheet = "Sales"'),
}


@pytest.fixture
def csv_hash(build, tmp_path):
    (tmp_path / "e.csv").write_bytes(as_csv())
    return build(SPEC + 'path = "e.csv"', out="of-csv.parquet")["hash"]


def piped(folder, content, options="", status=0):
    (folder / "spec.toml").write_text(f'{SPEC}path = "-"\n{options}')
    command = [BINARY, "build", "spec.toml", "-o", "out.parquet", "--json"]
    done = subprocess.run(command, cwd=folder, input=content, capture_output=True)
    assert done.returncode == status, done.stderr
    return done.stderr.decode() if status else json.loads(done.stdout)


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_hash_of_the_csv(name, csv_hash, build, cli, tmp_path):
    content, options = FILES[name]
    (tmp_path / name).write_bytes(content)
    assert build(f'{SPEC}path = "{name}"\n{options}')["hash"] == csv_hash
    cli("verify", "out.parquet", "--rebuild")


@pytest.mark.parametrize("name", FILES)
def test_init_finds_the_options_of_every_format(name, cli, tmp_path):
    (tmp_path / name).write_bytes(FILES[name][0])
    settings = ["--set", "sheet=Sales"] if "book" in name else []
    cli("init", name, "-o", "draft.toml", *settings)
    assert FILES[name][1] in (tmp_path / "draft.toml").read_text()
    assert "40 rows" in cli("build", "draft.toml", "-o", "out.csv")


def test_a_pipe_gives_that_hash_and_its_digest_is_recorded(csv_hash, tmp_path):
    for content, options in [(as_csv(), ""), FILES["document.json.gz"], FILES["log.xml"]]:
        built = piped(tmp_path, content, options)
        assert (built["hash"], built["inputs"][0]["digest"]) == (csv_hash, blake3.blake3(content).hexdigest())
    assert "nothing came through standard input" in piped(tmp_path, b"", status=2)


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_short_is_refused(name, build, tmp_path):
    content, options = FILES[name]
    (tmp_path / name).write_bytes(content[:-30])
    assert name in build(f'{SPEC}path = "{name}"\n{options}', status=2)


@pytest.mark.parametrize("name", ["bomb.zip", "bomb.xlsx"])
def test_what_inflates_past_the_limit_is_refused(name, build, tmp_path):
    (tmp_path / name).write_bytes(zipped({"e.csv": bytes(70 << 20)}))
    assert "past the limit of 200 times its size" in build(f'{SPEC}path = "{name}"', status=2)


def test_a_formula_with_no_saved_value_is_no_null(build, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(list(ROWS[0]))
    workbook.active.append([START, "bar", "001", "=1+1"])
    workbook.save(tmp_path / "e.xlsx")
    assert "row 2: `x`: expected a number, found `#FORMULA" in build(SPEC + 'path = "e.xlsx"', status=2)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_archive_with_a_name_twice_is_refused(build, tmp_path):
    with zipfile.ZipFile(tmp_path / "e.zip", "w") as archive:
        archive.writestr("e.csv", as_csv())
        archive.writestr("e.csv", as_csv())
    assert "two files of one name" in build(SPEC + 'path = "e.zip"', status=2)


@pytest.mark.parametrize(("name", "word"), [("e.avro", "Avro"), ("e.orc", "ORC"), ("e.csv.xz", "xzcat")])
def test_other_formats_are_refused_by_name(name, word, build, tmp_path):
    (tmp_path / name).write_bytes(b"\0\1")
    assert word in build(f'{SPEC}path = "{name}"', status=2)


@pytest.fixture
def psql():
    """Runs statements on a PostgreSQL of its own, which listens on a socket in a folder and nowhere else."""
    initdb = shutil.which("initdb") or shutil.which("initdb", path=TARGET / "postgresql" / "bin")
    if not initdb:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    # The server refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)

        def run(program, *arguments, **options):
            command = [os.path.join(os.path.dirname(os.path.realpath(initdb)), program), *arguments]
            return subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.PIPE, **options).stdout

        try:
            run("initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        except PermissionError:
            pytest.skip(f"the user {user} cannot reach {initdb}")
        run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-k {folder} -c listen_addresses=''")
        try:
            yield lambda sql, **options: run(
                "psql", "-qX", "-h", folder, "-U", "test", "postgres", "-c", sql, **options
            )
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")


def test_what_postgresql_copies_out_gives_that_hash(psql, csv_hash, tmp_path):
    psql("create table e (at timestamp, shop text, code text, x float8)")
    psql("copy e from stdin csv header", input=as_csv())
    psql("alter database postgres set timezone = 'Asia/Kolkata'")
    query = "select at at time zone 'UTC' as at, shop, code, x from e order by x desc"
    copied = psql(f"copy ({query}) to stdout csv header")
    assert b"+05:30" in copied
    assert piped(tmp_path, copied)["hash"] == csv_hash
