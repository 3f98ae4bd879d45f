"""`publish` and `verify --published` against a real Redis."""

import csv
import json
import random
import subprocess
import threading
import time

import pytest
from conftest import BINARY, installed

from brokers import Redis, free_ports

PASSWORD = "hush/4096@hush"
SPEC = """
sources.e = { path = "e.csv", time = "t", known_now = ["x"] }
features.f = { from = "e", key = "k", windows = "all", select = ["count(*) AS n", "last_k(note, 2) AS notes"] }
matrix = { from = "e", ids = ["k"], select = ["x", "note", "f.*"], labels = ["x > 1 AS big"] }
"""
LOG = """t,k,shop,x,note
2025-01-01T00:00Z,a:1,s,1,first
2025-01-02T00:00Z,a:1,s,2.5,"=1+1, ""é""
and more"
2025-01-03T00:00Z,b,s:\\,,
2025-01-04T00:00Z,,s,4,nobody
"""


@pytest.fixture
def server(tmp_path_factory):
    with installed(), Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def matrix(tmp_path, build):
    def make(name="m.parquet", log=LOG, spec=SPEC):
        (tmp_path / "e.csv").write_bytes(log.encode())
        build(spec, name)
        return name

    return make


def uniform(ids, x):
    return "t,k,x,note\n" + "".join(f"2025-01-01T00:00Z,k{number},{x},n\n" for number in range(ids))


def published(client, name="churn"):
    prefix = f"{name}:{client.get(f'{name}:current')}:"
    return {key.removeprefix(prefix): client.hgetall(key) for key in client.scan_iter(f"{prefix}*", 10_000)}


def generations(client):
    return {key.split(":")[1] for key in client.keys("churn:*-*")}


@pytest.mark.parametrize("name", ["m.parquet", "m.csv", "m.arrow"])
def test_each_id_has_its_last_row_as_csv_spells_it(server, matrix, cli, tmp_path, name):
    assert "1 row with a null id left out" in cli("publish", matrix(name), server.url, "--name", "churn")
    cli("build", "spec.toml", "-o", "plain.csv", "--verbatim")
    with (tmp_path / "plain.csv").open(newline="") as file:
        rows = {row.pop("k"): row for row in csv.DictReader(file)}
    wanted = {
        key: {field: cell for field, cell in row.items() if cell and field != "big"} for key, row in rows.items() if key
    }
    assert published(server.client()) == wanted and wanted["a:1"]["note"].startswith("=1+1")
    assert "has every value of 2 ids" in cli("verify", name, "--published", server.url, "--name", "churn")


def test_a_composite_id_is_escaped_and_no_weight_or_split_is_published(server, matrix, cli):
    more = 'ids = ["k", "shop"], sample = { keep = 0.999999 }, split = { test = "2025-01-03" }'
    cli("publish", matrix(spec=SPEC.replace('ids = ["k"]', more)), server.url, "--name", "ml:churn")
    found = published(server.client(), "ml:churn")
    assert set(found) == {"a\\:1:s", "b:s\\:\\\\"}
    assert set(found["a\\:1:s"]) == {"event_time", "x", "note", "f_n_all", "f_notes_all"}


def test_one_generation_stays_for_a_rollback_and_other_keys_are_left_alone(server, matrix, cli):
    client = server.client()
    others = {"churn:7:profile": "1", "churn:notes": "2", "churned:1-0123456789ab:k": "3"}
    client.mset(others)
    assert "no earlier generation" in cli("publish", server.url, "--name", "churn", "--rollback", status=2)
    made = [
        json.loads(cli("publish", matrix(f"{x}.csv", uniform(3, x)), server.url, "--name", "churn", "--json"))
        for x in range(3)
    ]
    assert made[2]["removed"] == [made[0]["generation"]] and generations(client) == {
        own["generation"] for own in made[1:]
    }
    cli("publish", server.url, "--name", "churn", "--rollback")
    assert (
        published(client)["k0"]["x"] == "1" and client.hget(f"churn:{made[1]['generation']}", "hash") == made[1]["hash"]
    )
    assert "of another matrix" in cli("verify", "2.csv", "--published", server.url, "--name", "churn", status=1)
    cli("publish", "0.csv", server.url, "--name", "churn")
    cli("publish", "0.csv", server.url, "--name", "churn", "--rollback")
    assert published(client)["k0"]["x"] == "1" and len(generations(client)) == 2
    assert client.mget(list(others)) == list(others.values())
    client.delete(f"churn:{client.get('churn:previous')}:k0")
    assert "has 2 ids, and had 3" in cli("publish", server.url, "--name", "churn", "--rollback", status=2)
    client.set("taken:current", "theirs")
    assert "did not write" in cli("publish", "0.csv", server.url, "--name", "taken", status=2)


def test_verify_finds_any_change(server, matrix, cli):
    client = server.client()
    verify = ["verify", matrix(), "--published", server.url, "--name", "churn"]
    assert "has no `churn:current`" in cli(*verify, status=1)
    changes = {
        "has `x` as `2.50`": lambda key: client.hset(key, "x", "2.50"),
        "lacks `x`": lambda key: client.hdel(key, "x"),
        "has `big`": lambda key: client.hset(key, "big", "true"),
        "is missing": client.delete,
        "is no hash": lambda key: client.set(key, "text"),
        "is of no id": lambda key: client.hset(f"{key}0", "x", "1"),
        "has lost its hash": lambda key: client.delete(key.removesuffix(":a:1")),
    }
    for words, change in changes.items():
        cli("publish", "m.parquet", server.url, "--name", "churn")
        change(f"churn:{client.get('churn:current')}:a:1")
        assert words in cli(*verify, status=1)


def test_a_reader_never_sees_a_mixed_generation_through_killed_publishes(server, matrix, tmp_path):
    ids = 20_000
    commands = [
        [BINARY, "publish", matrix(f"{x}.arrow", uniform(ids, x)), server.url, "--name", "churn"] for x in range(2)
    ]
    here = {"cwd": tmp_path, "stdout": subprocess.DEVNULL}
    start = time.monotonic()
    subprocess.run(commands[0], check=True, **here)
    seconds = time.monotonic() - start
    seen, done = set(), threading.Event()

    def read():
        client = server.client()
        while not done.wait(0.002):
            generation = client.get("churn:current")
            pipe = client.pipeline(transaction=False)
            for number in (0, ids // 2, ids - 1):
                pipe.hget(f"churn:{generation}:k{number}", "x")
            seen.add(tuple(pipe.execute()))

    reader = threading.Thread(target=read)
    reader.start()
    chance, client, partial = random.Random(1), server.client(), 0
    try:
        for run in range(20):
            counter = client.get("churn:counter")
            with subprocess.Popen(commands[1 - run % 2], **here) as process:
                while client.get("churn:counter") == counter:
                    assert process.poll() is None
                # On a busy machine, no random moment may fall within the writing.
                if run % 4 == 0:
                    while client.dbsize() % ids <= 10 and process.poll() is None:
                        pass
                else:
                    time.sleep(chance.random() ** 2 * seconds)
                process.kill()
            partial += client.dbsize() % ids > 10
        subprocess.run(commands[1], check=True, **here)
        time.sleep(0.1)
    finally:
        done.set()
        reader.join()
    assert seen == {("0",) * 3, ("1",) * 3} and partial > 0
    assert client.dbsize() == 2 * (ids + 1) + 3


def test_of_two_publishes_at_once_one_whole_generation_is_current(server, matrix, cli, tmp_path):
    names = [matrix(f"{x}.arrow", uniform(20_000, x)) for x in range(2)]
    here = {"cwd": tmp_path, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    runs = [subprocess.Popen([BINARY, "publish", name, server.url, "--name", "churn"], **here) for name in names]
    statuses = [run.wait() for run in runs]
    client = server.client()
    current = int(client.hget(f"churn:{client.get('churn:current')}:k0", "x"))
    assert statuses[current] == 0 and len(generations(client)) == statuses.count(0)
    cli("verify", names[current], "--published", server.url, "--name", "churn")


@pytest.mark.parametrize(
    ("policy", "words"), [("noeviction", "three generations"), ("allkeys-lru", "has evicted keys")]
)
def test_a_full_redis_gets_no_partial_generation(server, matrix, cli, policy, words):
    client = server.client()
    client.config_set("maxmemory", client.info()["used_memory"] + 1_000_000, "maxmemory-policy", policy)
    assert words in cli("publish", matrix(log=uniform(30_000, 1)), server.url, "--name", "churn", status=2)
    assert client.get("churn:current") is None and generations(client) == set()


def test_tls_to_a_server_without_it_does_not_hang(server, matrix, cli):
    assert "has TLS" in cli("publish", matrix(), server.url.replace("redis:", "rediss:"), "--name", "churn", status=2)


def test_what_cannot_be_published_is_refused(server, matrix, cli, tmp_path):
    def refused(name):
        return cli("publish", name, server.url, "--name", "churn", status=2)

    assert "has no ids" in refused(matrix(spec=SPEC.replace('ids = ["k"], ', "")))
    assert "no row with an id" in refused(matrix(log="t,k,x,note\n2025-01-01T00:00Z,,1,n\n"))
    path = tmp_path / matrix("m.csv")
    path.write_bytes(path.read_bytes().replace(b"2.5", b"3.5"))
    assert "not the matrix that its manifest describes" in refused("m.csv")
    (tmp_path / "m.csv.manifest.json").unlink()
    assert "only the manifest tells" in refused("m.csv")
    assert server.client().dbsize() == 0


def test_tls_and_passwords_work_and_no_password_is_shown(tmp_path_factory, certificate, matrix, cli, monkeypatch):
    [port] = free_ports(1)
    tls = [
        "--tls-port",
        port,
        "--tls-cert-file",
        certificate[0],
        "--tls-key-file",
        certificate[1],
        "--tls-auth-clients",
        "no",
    ]
    with installed(), Redis(tmp_path_factory.mktemp("redis"), "--requirepass", PASSWORD, *tls) as server:
        name, place = ["--name", "churn"], f"127.0.0.1:{port}"
        url = f"rediss://:{PASSWORD.replace('/', '%2F').replace('@', '%40')}@{place}"
        said = cli("publish", matrix(), url, *name, status=2)
        assert "SSL_CERT_FILE" in said
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
        said += cli("publish", "m.parquet", url, *name, "--json")
        assert "BACKFOLD_REDIS_PASSWORD" in cli("publish", "m.parquet", server.url, *name, status=2)
        for words in [[url, "m.parquet"], ["m.parquet", url, url], [url, url], ["m.parquet", url.replace("%2F", "/")]]:
            said += cli("publish", *words, *name, status=2)
        said += cli("publish", "m.parquet", url.replace("4096", "4097"), *name, status=2)
        monkeypatch.setenv("BACKFOLD_REDIS_PASSWORD", PASSWORD)
        said += cli("verify", "m.parquet", "--published", f"rediss://{place}", *name)
        assert "hush" not in said
