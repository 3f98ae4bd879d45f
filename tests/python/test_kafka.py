"""`serve --kafka` against a real broker."""

import itertools
import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime

import pytest
import requests
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import NewPartitions
from conftest import BINARY, ROOT, installed

from brokers import Kafka, free_ports, redis_program

PASSWORD = "hush-4096-hush"
SPEC = """
sources.e = {{ path = "e.csv", topic = "{topic}", time = "t", types = {{ t = "time", k = "string", x = "int" }}{more} }}
features.f = {{ from = "e", key = "k", windows = "all", select = ["count(*) AS n", "sum(x) AS sum"] }}
matrix = {{ from = "e", select = ["f.n_all AS n", "f.sum_all AS sum"] }}
"""
DAY = 86_400
numbers = itertools.count()


@pytest.fixture(scope="module")
def kafka(tmp_path_factory, certificate):
    folder = tmp_path_factory.mktemp("kafka")
    (folder / "store.pem").write_text("".join(path.read_text() for path in certificate))
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_scorer="{PASSWORD}";'
    secure = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "store.pem",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.secure.plain.sasl.jaas.config": login,
    }
    with installed(), Kafka(folder, secure) as kafka:
        yield kafka


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def event(x=1, at=None, **more):
    return json.dumps({"t": datetime.fromtimestamp(at or time.time(), UTC).isoformat(), "k": "a", "x": x, **more})


class Server:
    def __init__(self, world, journal, options):
        self.journal = world.folder / journal
        self.log = world.folder / f"{journal}.log"
        with self.log.open("a") as log:
            command = world.command(journal, *options)
            self.process = subprocess.Popen(command, cwd=world.folder, stdout=subprocess.PIPE, stderr=log, text=True)
        greeting = self.process.stdout.readline()
        assert greeting, self.log.read_text()
        self.url = greeting.split()[-1]
        self.group = self.process.stdout.readline().split()[-1]

    def ask(self):
        return requests.post(f"{self.url}/v1/features", '{"k":"a"}')

    def is_ready(self):
        return requests.get(f"{self.url}/readyz").status_code == 200

    def reaches(self, n, total=None):
        eventually(lambda: self.ask().json().get("n", -1) >= n)
        answer = self.ask().json()
        assert (answer["n"], answer["sum"]) == (n, n if total is None else total)

    def metric(self, name):
        found = re.findall(rf"^backfold_{name}(?:{{.*}})? (.*)$", requests.get(f"{self.url}/metrics").text, re.M)
        return sum(map(float, found))

    def rejects(self):
        path = self.journal / "_rejects.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def stop(self):
        self.process.terminate()
        assert self.process.wait(20) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


class World:
    """A topic of three partitions, and a spec that reads it."""

    def __init__(self, kafka, folder):
        self.kafka = kafka
        self.folder = folder
        self.address = kafka.address
        self.topic = f"events-{next(numbers)}"
        self.servers = []
        kafka.create(self.topic, 3)
        self.producer = kafka.producer()
        self.write()

    def write(self, history="", more=""):
        (self.folder / "spec.toml").write_text(SPEC.format(topic=self.topic, more=more))
        (self.folder / "e.csv").write_text(f"t,k,x\n{history}")

    def send(self, *values, producer=None, **how):
        producer = self.producer if producer is None else producer
        for value in values:
            producer.produce(self.topic, value, **how)
        assert producer.flush(60) == 0

    def command(self, journal, *options):
        own = ["--journal", journal, "--listen", "127.0.0.1:0", "--kafka", self.address]
        return [BINARY, "serve", "spec.toml", *own, *options]

    def serve(self, *options, journal="journal"):
        self.servers.append(Server(self, journal, options))
        return self.servers[-1]

    def refused(self, *options):
        done = subprocess.run(
            self.command("journal", *options), cwd=self.folder, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 2, done.stderr
        return done.stderr

    def verify(self, journal="journal"):
        done = subprocess.run([BINARY, "verify", journal, "--json"], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)


@pytest.fixture
def world(kafka, tmp_path):
    world = World(kafka, tmp_path)
    yield world
    for server in world.servers:
        server.kill()


def test_each_event_counts_once_through_kills_and_restarts_of_the_broker(world):
    events, kills, restarts = 200_000, 20, 3
    chance = random.Random(1)
    for run in range(kills):
        server = world.serve()
        for x in range(run * events // kills, (run + 1) * events // kills):
            world.producer.produce(world.topic, event(x), partition=x % 3)
        if run % (kills // restarts) == 3:
            world.kafka.kill()
            world.kafka.start()
        assert world.producer.flush(120) == 0
        assert server.ask().status_code in (200, 503)
        time.sleep(chance.random() / 3)
        server.kill()
    server = world.serve()
    server.reaches(events, sum(range(events)))
    server.stop()
    assert world.verify()["events"] == events and server.rejects() == []


def test_a_bad_message_is_listed_and_holds_up_nothing(world):
    server = world.serve()
    pretty = json.dumps(json.loads(event()), indent=2).replace("\n", "\r\n")
    bad = ["", "[1]", "{", b"\0\0\0\0\1avro", b"\xff{}", event("many"), event(at=DAY), f"{event()}\n{event()}"]
    bad += [event().replace('"a"', '"a\nb"'), '{"k":"a"}']
    world.send(*bad, None, pretty, "\ufeff" + event() + "\n", partition=1)
    server.reaches(2)
    server.kill()
    world.serve().reaches(2)
    rejects = server.rejects()
    assert [(own["topic"], own["partition"], own["offset"]) for own in rejects] == [
        (world.topic, 1, offset) for offset in range(len(bad))
    ]
    assert "schema registry" in rejects[3]["reasons"][0] and "--max-delay" in rejects[6]["reasons"][0]
    assert rejects[5]["raw"] == bad[5] and "_rejects.jsonl" in server.log.read_text()
    world.verify()


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_messages_are_read(world, codec):
    world.send(*[event()] * 100, producer=world.kafka.producer(**{"compression.type": codec}))
    world.serve().reaches(100)


def test_only_committed_transactions_count_and_their_markers_are_no_lag(world):
    producer = world.kafka.producer(**{"transactional.id": world.topic})
    producer.init_transactions()
    for x, end in [(1, producer.commit_transaction), (100, producer.abort_transaction), (1, None)]:
        producer.begin_transaction()
        world.send(event(x), event(x), producer=producer, partition=0)
        if end:
            end()
    server = world.serve()
    server.reaches(2)
    producer.commit_transaction()
    server.reaches(4)
    eventually(lambda: server.metric("kafka_lag") == 0 and server.metric("kafka_lag_seconds") < 1)


def test_catching_up_loses_nothing_to_max_delay_and_answers_only_after(world):
    start = time.time() - 30 * DAY
    times = [start + step * 100 for step in range(24_000)]
    # Each partition is sent whole, so only a merge can keep the clock from running ahead of the others.
    for partition in range(3):
        for at in times[partition::3]:
            world.producer.produce(world.topic, event(at=at), partition=partition, timestamp=int(at * 1000))
        world.send()
    server = world.serve("--max-delay", "1h")
    assert not server.is_ready() and requests.get(f"{server.url}/healthz").status_code == 200
    assert requests.post(f"{server.url}/v1/events/e", event()).status_code == 503
    while (reply := server.ask()).status_code == 503:
        assert reply.headers["Retry-After"]
    assert reply.json()["n"] == len(times) and server.is_ready() and server.rejects() == []
    world.verify()


def test_history_with_no_id_needs_a_start(world):
    now = time.time()
    for age in (300, 200, 100):
        world.send(event(at=now - age), timestamp=int((now - age) * 1000))
    world.write(history="2025-01-01T00:00:00Z,a,1\n")
    assert "needs --kafka-start" in world.refused()
    assert "is in the future" in world.refused("--kafka-start", "2999-01-01")
    between = datetime.fromtimestamp(now - 250, UTC).isoformat()
    for number, (start, count) in enumerate([("earliest", 4), (between, 3), ("latest", 1)]):
        server = world.serve("--kafka-start", start, journal=f"j{number}")
        server.reaches(count)
        server.kill()
    world.send(event())
    world.serve("--kafka-start", "latest", journal="j2").reaches(2)
    world.serve(journal="j1").reaches(4)


def test_a_new_journal_goes_on_from_an_old_one_in_its_path(world):
    world.send(event(), event(), event())
    old = world.serve(journal="old")
    old.reaches(3)
    old.stop()
    world.send(event())
    for journal, options in {"plain": [], "earliest": ["--kafka-start", "earliest"]}.items():
        server = world.serve("--set", 'sources.e.path=["e.csv", "old"]', *options, journal=journal)
        eventually(server.is_ready)
        server.reaches(4)
        assert world.verify(journal)["events"] == 1


def test_messages_that_come_too_late_are_skew(world):
    server = world.serve("--max-delay", "10s")
    eventually(server.is_ready)
    world.send(event(at=time.time() - 30), "no JSON")
    eventually(lambda: len(server.rejects()) == 2)
    server.stop()
    done = subprocess.run([BINARY, "verify", "journal", "--skew"], cwd=world.folder, capture_output=True, text=True)
    assert done.returncode == 1 and "1 message came past --max-delay" in done.stdout


def test_an_id_drops_the_overlap_with_history_also_from_saved_state(world):
    at = int(time.time()) - 3600
    world.write(history=f"{datetime.fromtimestamp(at, UTC).isoformat()},a,1\n", more=', id = "x"')
    world.send(event(1, at), event(2, at + 1), event(2, at + 1), timestamp=at * 1000)
    server = world.serve("--state", "state")
    server.reaches(2, 3)
    server.stop()
    world.send(event(2, at + 1), event(3))
    world.serve("--state", "state").reaches(3, 6)
    assert world.verify()["events"] == 2 and server.rejects() == []


def test_new_partitions_are_read_and_offsets_are_committed(world):
    server = world.serve()
    world.send(event(), partition=2)
    world.kafka.admin.create_partitions([NewPartitions(world.topic, 5)])[world.topic].result()
    world.kafka.wait_for_topic(world.topic, 5)
    world.send(event(), event(), producer=world.kafka.producer(), partition=4)
    server.reaches(3)

    def committed():
        found = world.kafka.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(server.group)])
        return {own.partition: own.offset for own in found[server.group].result().topic_partitions}

    eventually(lambda: committed() == {0: 0, 1: 0, 2: 1, 3: 0, 4: 2})
    server.stop()
    assert world.serve().group == server.group


def test_offsets_that_are_gone_stop_the_server(world):
    world.send(event(), partition=0)
    server = world.serve()
    server.reaches(1)
    server.stop()
    world.send(event(), event(), event(), partition=0)
    [deleted] = world.kafka.admin.delete_records([TopicPartition(world.topic, 0, 3)]).values()
    deleted.result()
    assert "starts at offset 3, and the server has read only up to 1" in world.refused()


def test_a_topic_that_is_made_again_stops_the_server(world):
    world.send(event(), partition=0)
    server = world.serve()
    server.reaches(1)
    world.kafka.admin.delete_topics([world.topic])[world.topic].result()
    world.kafka.create(world.topic, 3)
    world.send(event(), event(), producer=world.kafka.producer(), partition=0)
    assert server.process.wait(60) == 2
    assert "is not the one that this journal has read" in world.refused()
    assert world.verify()["events"] == 1


def test_two_servers_are_replicas_and_answer_while_the_broker_is_away(world):
    servers = [world.serve(journal=name) for name in ("a", "b")]
    assert servers[0].group != servers[1].group
    world.send(*[event()] * 500)
    for server in servers:
        server.reaches(500)
    world.kafka.kill()
    restart = threading.Thread(target=world.kafka.start)
    try:
        for server in servers:
            eventually(lambda server=server: server.metric("kafka_connected") == 0)
            assert server.is_ready() and server.ask().json()["n"] == 500
        servers[1].stop()
        servers[1] = world.serve(journal="b")
        assert not servers[1].is_ready() and servers[1].ask().json()["n"] == 500
    finally:
        restart.start()
        restart.join()
    world.send(*[event()] * 500)
    for server in servers:
        server.reaches(1000)
        assert server.is_ready() and server.log.read_text().endswith("Kafka answers again\n")
        world.verify(server.journal)


def test_tls_and_sasl_work_and_no_secret_is_kept_or_shown(world, certificate):
    def configured(password, more=""):
        lines = f"security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nssl.ca.location={certificate[0]}\n"
        (world.folder.parent / "kafka.properties").write_text(
            f"{lines}sasl.username=scorer\nsasl.password={password}\n{more}"
        )
        return "--kafka-config", "../kafka.properties"

    world.address = world.kafka.secure_address
    world.send(event())
    said = world.refused(*configured(f"not-{PASSWORD}"))
    assert "Kafka refuses the server" in said
    for line in [f"security.protocol={PASSWORD}", f"sasl.jaas.config={PASSWORD}", f"sasl.pasword={PASSWORD}", PASSWORD]:
        said += world.refused(*configured(PASSWORD, line))
    assert said.count("line 6") == 4
    server = world.serve(*configured(PASSWORD, "group.id=ours"))
    server.reaches(1)
    assert server.group == "ours"
    said += requests.get(f"{server.url}/metrics").text + requests.get(f"{server.url}/v1/schema").text
    server.stop()
    assert PASSWORD not in said + "".join(path.read_text() for path in world.folder.rglob("*") if path.is_file())


def test_mistakes_fail_the_start(world):
    name = world.topic
    world.topic = name.replace("events", "evnets")
    world.write()
    assert f"did you mean `{name}`" in world.refused()
    assert "no source has a `topic`" in world.refused("--set", 'sources.e={path="e.csv",time="t"}')
    world.address = f"user:{PASSWORD}@127.0.0.1:{free_ports(1)[0]}"
    assert PASSWORD not in world.refused()


def test_the_example_runs(kafka):
    with installed():
        redis_program("redis-server")
    environment = {**os.environ, "PATH": f"{os.path.dirname(BINARY)}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, ROOT / "examples/production.py"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"^(Skewed|Verified|Published)", done.stdout, re.M) == [
        "Skewed",
        "Verified",
        "Published",
        "Verified",
    ]
