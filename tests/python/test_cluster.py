"""A cluster gives what one machine does. Here a plain scheduler stands in for Spark, so that every case can be run."""

import json
import random
import shutil
import subprocess
import tomllib
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import BINARY, ROOT
from deltalake import WriterProperties, write_deltalake

from backfold import BackfoldError, _cluster

CASES = [case for path in sorted(ROOT.glob("tests/cases/*.toml")) for case in tomllib.loads(path.read_text())["case"]]
pytestmark = pytest.mark.filterwarnings("ignore::backfold.BackfoldWarning")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Scheduler:
    """It delivers frames in any order, and drops outputs as soon as it may. `before` can change a step."""

    def __init__(self, resources=(), before=lambda step: None):
        self.outputs = []
        #: By the steps' names, the bytes that each task was sent.
        self.loads = {}
        self.resources = ["--threads=1", *resources]
        self.before = before

    def __call__(self, step):
        self.before(step)
        messages = [
            frame for number, channel in step["inputs"] for frame in self.outputs[number] if frame[1] == channel
        ]
        random.Random(len(self.outputs)).shuffle(messages)
        inboxes = [[body for to, _, body in messages if to == task] for task in range(step["tasks"])]
        runs = (_cluster.task(step["order"], task, inbox, self.resources) for task, inbox in enumerate(inboxes))
        output = [frame for run in runs for frame in run]
        self.outputs = [*(None if step["is_last_use"] else each for each in self.outputs)]
        self.outputs.append(output if step["is_read"] else None)
        self.loads[step["name"]] = [sum(map(len, inbox)) for inbox in inboxes]
        return [body for _, channel, body in output if channel == _cluster.REPORTS]


def spread(*arguments, tasks=3, scheduler=None):
    return _cluster.drive(["spec.toml", "--output=parts", f"--tasks={tasks}", *arguments], "", scheduler or Scheduler())


def rejects(out):
    path = Path(f"{out}.rejects.jsonl")
    lines = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return [line | {"file": Path(line["file"]).resolve()} for line in lines]


def agrees(*arguments, forced=(), tasks=3, resources=()):
    """Holds the manifest, the rejects and the count of warnings to a local build's, and the parts to the manifest.

    Gives the loads of the steps.
    """
    scheduler = Scheduler(resources)
    command = [BINARY, "build", "spec.toml", "-o", "one.parquet", *arguments]
    local = subprocess.run(command, capture_output=True, text=True)
    if local.returncode:
        with pytest.raises(BackfoldError) as caught:
            spread(*arguments, *forced, tasks=tasks, scheduler=scheduler)
        assert "a bug in" not in str(caught.value)
    else:
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            spread(*arguments, *forced, tasks=tasks, scheduler=scheduler)
        assert Path("parts.manifest.json").read_text() == Path("one.parquet.manifest.json").read_text()
        assert len(warned) == f"\n{local.stderr}".count("\nwarning: ")
        assert pq.read_table("parts").equals(pq.read_table("one.parquet"))
    assert rejects("parts") == rejects("one.parquet")
    assert not list(Path().glob(".parts*"))
    return scheduler.loads


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_a_case_gives_the_local_builds_manifest(case):
    for name, text in {**case["files"], "spec.toml": case["spec"]}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, newline="")
    arguments = [word for word in case.get("args", []) if word != "--verbatim"]
    # That limit holds for each task.
    tasks = 1 if "--max-rows" in arguments else 2 + len(case["name"]) % 2
    agrees(*arguments, tasks=tasks, forced=[[], [], ["--spread"], ["--rounds"], []][len(case["name"]) % 5])


def test_a_journal_with_a_fill_is_a_source():
    shutil.copytree(ROOT / "tests/stored/journal-1", ".", dirs_exist_ok=True)
    agrees("--set=sources.e.path=['e.csv', 'journal']")
    assert pq.read_table("parts")["bad"].to_pylist() == [0, 1, None, 1, None]


def log(rows, keys=50):
    draw = np.random.default_rng(rows)
    times = np.sort(draw.integers(0, 30 * 24, rows)) * 3600 * 10**6
    return pa.table(
        {
            "t": pa.array(times + 1_735_689_600 * 10**6, pa.timestamp("us", "UTC")),
            "id": draw.integers(0, rows, rows),
            "k": pa.array([f"k{key}" for key in draw.integers(0, keys, rows)], mask=draw.random(rows) < 0.05),
            "x": pa.array(draw.normal(size=rows), mask=draw.random(rows) < 0.1),
        }
    )


EVERYTHING = """
sources.e = { path = "e*", time = "t", known_at = "t + id % 5 * interval '1h'", id = "id", versions = true }
sources.plain = { path = "e*", time = "t" }
tables.names = { path = "names.csv", key = "k" }
events.firsts = { from = "plain", where = "x > 0", distinct = ["k", "id"] }
events.both = { from = ["firsts", "plain"] }
labels.next = { from = "plain", key = "k", horizon = "1d", select = "count(*) > 1 AS busy" }
[snapshots]
days = { from = "plain", key = "k", every = "day", start = 2025-01-02, end = 2025-02-03, active_within = "1d" }
[features]
a = { from = "e", key = "k", windows = ["1d", "last3"], select = ["sum(x) AS s", "last_k(t, 2) AS l", "last(id) AS i"] }
b = { from = "both", key = "k", windows = "2d", select = ["median(a.s_1d) AS m", "last(event_source || id) AS l"] }
c = { from = "days", windows = "3d", select = ["avg(b.m_2d) AS m", "last(k) AS k", "count(DISTINCT names.name) AS n"] }
[matrix]
from = "days"
ids = "k"
select = ["a.*", "b.*", "c.*", "names.name"]
labels = "next.*"
split = { test = 2025-01-20 }
"""


@pytest.mark.parametrize(("tasks", "resources"), [(1, []), (5, []), (2, ["--memory=1kB"])])
def test_chains_over_versions_merges_snapshots_and_tables_with_ties_across_files(tasks, resources):
    table = log(3000)
    pq.write_table(table[::2], "e1.parquet", row_group_size=400)
    table[1::2].to_pandas().to_json("e2.jsonl", orient="records", lines=True, date_format="iso")
    Path("names.csv").write_text("k,name\n" + "".join(f"k{key},n{key % 7}\n" for key in range(40)))
    Path("spec.toml").write_text(EVERYTHING)
    assert "by key 3" in agrees(tasks=tasks, resources=resources)
    assert pq.read_table("parts")["c_m_3d"].null_count < len(pq.read_table("parts")) / 2


SIMPLE = """
sources.e = { path = "e", time = "t" }
features.a = { from = "e", key = "k", windows = "1d", select = ["sum(x) AS s", "max(x) AS m", "count(*) AS f"] }
matrix = { from = "e", ids = "id", select = "a.*", labels = "id % 2 = 0 AS even" }
"""


def simple(table):
    Path("e").mkdir(exist_ok=True)
    pq.write_table(table, "e/e.parquet", row_group_size=20_000)
    Path("spec.toml").write_text(SIMPLE)


def test_parts_are_a_matrix_to_every_command_and_a_later_build_replaces_them(cli):
    simple(log(70_000))
    agrees()
    rows = [pq.read_metadata(path).num_rows for path in sorted(Path("parts").iterdir())]
    assert len(rows) == 3 and min(rows) > 20_000
    cli("verify", "parts/", "--rebuild")
    cli("diff", "parts", "one.parquet")
    Path("parts/part-00001.parquet").unlink()
    assert f"it has {70_000 - rows[1]:,} rows, and had 70,000" in cli("verify", "parts", status=1)
    simple(log(500))
    agrees()
    cli("audit", "spec.toml", "--matrix", "parts")
    Path("parts/notes.txt").touch()
    with pytest.raises(BackfoldError, match="notes.txt is no part of a matrix"):
        spread()


def test_tasks_find_the_files_from_any_working_directory_and_through_links(tmp_path, monkeypatch):
    def elsewhere(step):
        monkeypatch.chdir("/")

    simple(log(100))
    Path("deep/er").mkdir(parents=True)
    Path("link").symlink_to("deep/er")
    for data in [["--data-dir=link/../.."], ["--data-dir=link", f"--set=sources.e.path={tmp_path}/e/*"]]:
        monkeypatch.chdir(tmp_path)
        assert spread(*data, scheduler=Scheduler(before=elsewhere))["rows"] == 100
    assert pq.read_table(tmp_path / "parts").num_rows == 100


def test_a_hot_keys_columns_go_to_different_tasks():
    simple(log(3000, keys=1))
    loads = agrees(forced=["--rounds"])["by key 0"]
    assert max(loads) < 3 * min(loads)
    # With no hot key, keys and times go once.
    simple(log(3000))
    assert sum(agrees(forced=["--rounds"])["by key 0"]) < 0.7 * sum(loads)


def test_blocks_of_the_hash_that_start_in_one_part_and_end_in_another():
    simple(log(140_000))
    agrees(
        "--set=matrix.select=[]", "--set=matrix.where=t < timestamp '2025-01-05' OR t > timestamp '2025-01-12'", tasks=9
    )
    assert len(list(Path("parts").iterdir())) == 8


def test_spans_send_nothing_but_what_unbounded_folds_keep():
    simple(log(20_000))
    assert agrees(tasks=4) == dict.fromkeys(["scan", "fold", "publish"], [0] * 4)
    loads = agrees("--set=features.a.windows=all", tasks=4)
    assert list(loads) == ["scan", "thin", "hand over", "fold", "publish"]
    assert sum(map(sum, loads.values())) < 4 * 20_000


def test_a_task_reads_only_the_files_of_its_span_and_its_margin():
    def spoil(step):
        """Runs the first task and the last, with the earliest file unreadable."""
        if step["name"] == "fold":
            first = Path("e/0.parquet")
            first.write_bytes(bytes(first.stat().st_size))
            reports.extend(
                json.loads(body) for task in (0, 2) for *_, body in _cluster.task(step["order"], task, [], [])
            )
            raise StopIteration

    reports = []
    table = log(900)
    simple(table[800:])
    for file in range(8):
        pq.write_table(table[100 * file : 100 * (file + 1)], f"e/{file}.parquet")
    with pytest.raises(StopIteration):
        spread(scheduler=Scheduler(before=spoil))
    assert [list(report) for report in reports] == [["Err"], ["Ok"]]


@pytest.mark.parametrize("forced", [[], ["--spread"], ["--rounds"]])
def test_repeats_are_dropped_over_all_spans_and_conflicts_are_found(forced):
    table = log(2000).drop_columns("id").append_column("id", pa.array(range(2000)))
    simple(table)
    pq.write_table(table[::7], "e/again.parquet")
    assert agrees("--set=sources.e.id=id", forced=forced)["dedup"]
    for column, other in [("t", table["t"][-1:]), ("x", pa.array([1e9]))]:
        pq.write_table(table[:1].set_column(table.column_names.index(column), column, other), "e/odd.parquet")
        with pytest.raises(BackfoldError, match=f"(?s)two different rows with the id `0`.*`{column}` is"):
            spread("--set=sources.e.id=id", *forced)


def test_a_fault_that_only_a_margin_has_is_no_failure():
    simple(log(2000, keys=1))
    # Where a margin starts the count is 0, as it truly is only at the start of the log.
    failing = "CAST(CASE WHEN a.f_1d = 0 AND t > timestamp '2025-01-05' THEN k ELSE '1' END AS int)"
    chained = f'{{ from = "e", key = "k", windows = "1h", select = "sum({failing}) AS n" }}'
    assert "by time 0" in agrees(f"--set=features.b={chained}", "--set=matrix.select=b.*")
    assert pq.read_table("parts").num_rows == 2000


@pytest.mark.parametrize(
    ("name", "encoding", "ending"),
    [("e.csv", "utf-8-sig", "\r\n"), ("e.csv", "cp1252", "\n"), ("e.csv", "utf-16", "\n"), ("e.jsonl", "utf-8", "\n")],
)
def test_a_large_text_file_is_shared_whatever_its_quotes_hold(name, encoding, ending):
    frame = log(1500).to_pandas()
    lookalike = '\n2025-01-09 00:00:00+00:00,1,k1,7.5,"é'
    frame["note"] = [lookalike * (row % 7) * (40 if row % 300 == 5 else 1) for row in range(len(frame))]
    frame["t"] = frame["t"].astype(str).mask(frame.index % 400 == 399, "never")
    if name == "e.csv":
        frame.to_csv(name, index=False, encoding=encoding, lineterminator=ending)
    else:
        Path(name).write_text(frame.to_json(orient="records", lines=True) + '{"t":"2025-02-01","id":1,"late":3}\n')
    Path("spec.toml").write_text(SIMPLE)
    settings = [f"--set=sources.e.path={name}", "--set=sources.e.max_rejects=9", "--set=matrix.select=['a.*', 'note']"]
    settings += ["--set=sources.e.encoding=windows-1252"] * (encoding == "cp1252")
    settings += ["--set=matrix.ids=late"] * (name == "e.jsonl")
    assert ("find ends" in agrees(*settings)) == (encoding != "utf-16")
    assert len(rejects("parts")) == 3


def test_a_key_with_one_spelling_in_each_split_is_warned_of():
    Path("e").mkdir()
    for file, key in enumerate(["42", "42.0"]):
        Path(f"e/{file}.csv").write_text(f"t,id,k,x\n2025-01-0{file + 1},{file},{key},1\n2025-01-09,7,other,2\n")
    Path("spec.toml").write_text(SIMPLE)
    with pytest.warns(match="count as one key"):
        spread(tasks=2)
    agrees(tasks=2)


def test_a_large_file_of_a_delta_table_is_shared():
    Path("spec.toml").write_text(SIMPLE)
    write_deltalake("e", log(5000), writer_properties=WriterProperties(max_row_group_size=500))
    orders = []
    spread(scheduler=Scheduler(before=lambda step: orders.append(step["order"])))
    assert '{"RowGroup":9}' in orders[0]
    agrees()


def test_a_delta_table_is_read_at_the_drivers_version():
    simple(log(10))
    Path("e/e.parquet").unlink()
    for rows in (300, 200):
        write_deltalake("e", log(rows), mode="append")
    agrees()
    later = Scheduler(before=lambda step: write_deltalake("e", log(9), mode="append"))
    assert spread(scheduler=later)["rows"] == 500


def test_a_failure_names_its_cause_and_leaves_the_earlier_build(cli):
    def older(step):
        step["order"] = step["order"].replace('"backfold":"', '"backfold":"0.0.1-')

    simple(log(100))
    spread()
    with pytest.raises(BackfoldError, match="an executor has backfold .* and the driver has backfold 0.0.1-"):
        spread(scheduler=Scheduler(before=older))
    with pytest.raises(BackfoldError, match=r"(?s)e\.parquet, row \d+"):
        spread("--set=matrix.select=['a.*', 'CAST(k || a.f_1d AS int) AS n']")
    with pytest.raises(ZeroDivisionError):
        spread(scheduler=Scheduler(before=lambda step: 1 / (step["name"] != "fold")))
    with pytest.raises(BackfoldError, match="changed while it was being read"):
        spread(scheduler=Scheduler(before=lambda step: simple(log(50))))
    cli("verify", "parts")
    assert sorted(path.name for path in Path().iterdir()) == ["e", "parts", "parts.manifest.json", "spec.toml"]
