"""Builds on Spark, with two executor processes."""

import os
import shutil
import subprocess
import sys

import pytest
from conftest import BINARY, FLIGHTS, ROOT
from pyspark.sql import SparkSession

import backfold
import backfold.spark

pytestmark = pytest.mark.filterwarnings("ignore::backfold.BackfoldWarning")

# Stands for the binary on the executors. Given a file `fail`, the first task of the step that it names writes a part
# of its output and dies, or takes its executor with it.
WRAPPER = """#!/bin/bash
cd "$(dirname "$0")"
if [ -f fail ] && grep -qaF "$(head -n 1 fail)" /dev/stdin && mv fail failed 2> /dev/null; then
  "{binary}" "$@" < /dev/stdin | head -c 3000
  [ "$(tail -n 1 failed)" = executor ] && kill -9 $(ps -o ppid= $(ps -o ppid= $PPID))
  exit 9
fi
exec "{binary}" "$@" < /dev/stdin
"""


@pytest.fixture(scope="module")
def executors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("executors")
    (folder / "backfold").write_text(WRAPPER.format(binary=BINARY))
    (folder / "backfold").chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def session(executors):
    if not shutil.which("java"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Spark needs Java 17 or later")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}.items():
            patch.setenv(name, value)
        settings = {
            "spark.master": "local-cluster[2,1,2048]",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.local.dir": str(executors),
            "spark.executorEnv.PYTHONPATH": str(ROOT / "python"),
            "spark.executorEnv.BACKFOLD_BINARY": str(executors / "backfold"),
        }
        with SparkSession.builder.config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """The benchmark's logs, at a size that an unoptimised binary gets through. BACKFOLD_EVENTS can raise it."""
    folder, events = tmp_path_factory.mktemp("bench"), os.environ.get("BACKFOLD_EVENTS", "50000")
    subprocess.run([sys.executable, ROOT / "scripts/bench/generate.py", folder, "--events", events], check=True)
    return folder


def test_the_flights(session, flights_hash, tmp_path, cli):
    manifest = backfold.spark.build(session, FLIGHTS / "spec.toml", tmp_path / "parts")
    assert manifest["hash"] == flights_hash
    assert session.read.parquet(str(tmp_path / "parts")).count() == manifest["rows"]
    cli("verify", "parts")


def test_the_benchmark_when_a_task_fails_once(session, bench, executors, tmp_path):
    (executors / "fail").write_text('"Fold"]\ntask')
    spec = ROOT / "scripts/bench/windows.toml"
    manifest = backfold.spark.build(session, spec, tmp_path / "parts", tasks=3, data_dir=bench)
    assert manifest == backfold.build(spec, data_dir=bench).manifest
    assert not (executors / "fail").exists()


def test_a_chain_over_versions_when_an_executor_is_lost(session, bench, executors, tmp_path):
    (executors / "fail").write_text('{"ByKey":1}\nexecutor')
    changes = {"path": bench / "payments.parquet", "time": "ts", "known_at": "ts + id % 97 * interval '1h'"}
    spec = {
        "sources": {"e": changes | {"id": ["card", "merchant"], "versions": True}},
        "features": {
            "card": {"from": "e", "key": "card", "windows": "all", "select": "stddev(amount) AS spread"},
            "shop": {"from": "e", "key": "merchant", "windows": "last9", "select": "median(card.spread_all) AS usual"},
        },
        "matrix": {"from": "e", "select": ["card.*", "shop.*"]},
    }
    assert backfold.spark.build(session, spec, tmp_path / "parts") == backfold.build(spec).manifest
    assert not (executors / "fail").exists()


def test_unbounded_folds_when_an_executor_is_lost(session, bench, executors, tmp_path):
    (executors / "fail").write_text('"Fold"]\nexecutor')
    spec = ROOT / "scripts/bench/latest.toml"
    manifest = backfold.spark.build(session, spec, tmp_path / "parts", tasks=4, data_dir=bench)
    assert manifest == backfold.build(spec, data_dir=bench).manifest
    assert not (executors / "fail").exists()


@pytest.mark.parametrize("window", ["2d", "last3"], ids=["by spans", "in rounds"])
def test_a_chain_of_twelve_links(session, bench, tmp_path, window):
    features = {}
    value = "amount"
    for link in range(12):
        key = ["card", "merchant"][link % 2]
        features[f"f{link}"] = {"from": "e", "key": key, "windows": window, "select": f"avg({value}) AS mean"}
        value = f"coalesce(f{link}.mean_{window}, amount)"
    spec = {
        "sources": {"e": {"path": bench / "payments.parquet", "time": "ts"}},
        "features": features,
        "matrix": {"from": "e", "select": "f11.*"},
    }
    assert backfold.spark.build(session, spec, tmp_path / "parts") == backfold.build(spec).manifest


def test_a_mistake_is_an_error_of_ours(session, tmp_path):
    (tmp_path / "e.csv").write_text("t\n2025-01-01\nnever\n")
    spec = {"sources": {"e": {"path": tmp_path / "e.csv", "time": "t"}}, "matrix": {"from": "e"}}
    with pytest.raises(backfold.BackfoldError, match="e.csv, line 3"):
        backfold.spark.build(session, spec, tmp_path / "parts")


def test_ranges_plans_delays_items_current_and_a_sample(session, bench, tmp_path):
    payments = {"path": bench / "payments.parquet", "time": "ts"}
    spec = {
        "sources": {"e": payments, "due": payments | {"known_at": "ts - id % 9 * interval '1d'", "planned": True}},
        "events": {
            "split": {"from": "e", "select": "string_split(merchant, '_') AS words"},
            "words": {"from": "split", "unnest": "words", "delay": "1h"},
        },
        "features": {
            "shop": {"from": "e", "key": "merchant", "windows": "1d..1mo", "select": "avg(amount) AS usual"},
            "words": {"from": "words", "key": "card", "windows": "7d", "select": "count(DISTINCT words) AS n"},
            "due": {"from": "due", "key": "card", "windows": "next3d", "select": "sum(amount) AS owed"},
            "card": {"from": "e", "key": "card", "windows": "last5", "select": "max(current(shop.usual_1d_1mo)) AS a"},
        },
        "matrix": {"from": "e", "ids": "id", "select": ["words.*", "due.*", "card.*"], "sample": {"keep": 0.3}},
    }
    assert backfold.spark.build(session, spec, tmp_path / "parts", tasks=3) == backfold.build(spec).manifest
