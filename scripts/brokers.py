"""A Kafka broker and a Redis server on loopback, for the tests, the benchmarks and the example.

`scripts/install-servers kafka redis-server` installs them.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import redis
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).resolve().parents[1] / "target")).resolve()


class NotInstalled(Exception):
    pass


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def redis_program(name: str) -> str:
    if program := shutil.which(name) or shutil.which(name, path=TARGET / "redis-server/bin"):
        return program
    raise NotInstalled(f"{name} is not installed: run scripts/install-servers redis-server")


class Server:
    """A process that runs within a `with` block, and can be killed and started again in between."""

    def __init__(self, folder: Path, command: Sequence[object]) -> None:
        self.folder = folder
        self.command = [str(word) for word in command]

    def check(self) -> None:
        """Raises unless it serves."""
        raise NotImplementedError

    def start(self) -> None:
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)
        self.wait_for(self.check)

    def wait_for(self, attempt: Callable[[], object]) -> None:
        deadline = time.monotonic() + 120
        while True:
            try:
                attempt()
                return
            except (OSError, KafkaException, redis.ConnectionError) as error:
                if time.monotonic() > deadline or self.process.poll() is not None:
                    self.kill()
                    raise RuntimeError((self.folder / "log").read_text()[-3000:]) from error
                time.sleep(0.1)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Kafka(Server):
    """One broker that is its own controller. `secure` has the properties of a second listener, named SECURE."""

    def __init__(self, folder: Path, secure: Mapping[str, object] | None = None) -> None:
        if not (TARGET / "kafka/kafka.xml").exists() or not shutil.which("java"):
            raise NotInstalled("Kafka is not installed: it needs Java 17, and scripts/install-servers kafka")
        self.address, controller, self.secure_address = (f"127.0.0.1:{port}" for port in free_ports(3))
        listeners = f"PLAINTEXT://{self.address}" + (f",SECURE://{self.secure_address}" if secure else "")
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL",
            "log.dirs": folder / "data",
            "log.retention.ms": -1,
            "auto.create.topics.enable": "false",
            # A broker that was killed can register again only once its session has run out.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            **(secure or {}),
        }
        (folder / "server.properties").write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{TARGET}/kafka/*"]
        storage = ["kafka.tools.StorageTool", "format", "-c", "server.properties", "-t", "backfoldbackfoldbackfA"]
        subprocess.run([*java, *storage], cwd=folder, check=True, capture_output=True)
        super().__init__(folder, [*java, "kafka.Kafka", "server.properties"])

    def client(self) -> dict[str, Any]:
        """The properties of a client that does not print its reconnections."""
        return {"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 500}

    def check(self) -> None:
        self.admin = AdminClient(self.client())
        self.admin.list_topics(timeout=2)

    def create(self, topic: str, partitions: int) -> None:
        self.admin.create_topics([NewTopic(topic, partitions)])[topic].result()
        self.wait_for_topic(topic, partitions)

    def wait_for_topic(self, topic: str, partitions: int) -> None:
        def check() -> None:
            found = self.admin.list_topics(topic, timeout=2).topics[topic].partitions.values()
            if sum(partition.leader == 1 for partition in found) < partitions:
                raise ConnectionError(f"{topic} lacks leaders")

        self.wait_for(check)

    def producer(self, **properties: object) -> Producer:
        """One that sends each message once, through restarts too."""
        return Producer({**self.client(), "enable.idempotence": True, **properties})


class Redis(Server):
    def __init__(self, folder: Path, *options: object) -> None:
        [self.port] = free_ports(1)
        self.url = f"redis://127.0.0.1:{self.port}"
        own = ["--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        super().__init__(folder, [redis_program("redis-server"), *own, *options])

    def check(self) -> None:
        socket.create_connection(("127.0.0.1", self.port)).close()

    def client(self, password: str | None = None) -> "redis.Redis":
        return redis.Redis("127.0.0.1", self.port, password=password, decode_responses=True)
