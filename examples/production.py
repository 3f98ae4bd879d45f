"""The whole loop on one machine: train, serve from Kafka, measure the skew and close it, and publish to Redis.

    scripts/install-servers kafka redis-server
    scripts/python examples/production.py

It needs a `backfold` with the feature `stream` on the PATH, and starts a broker and a Redis of its own.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
from brokers import Kafka, Redis

SPEC = """
[sources.payments]
path = "payments.jsonl"
topic = "payments"
time = "paid_at"
id = "id"

[features.card]
from = "payments"
key = "card"
windows = ["1d", "30d"]
select = ["count(*) AS count", "sum(amount) AS total"]

[matrix]
from = "payments"
ids = ["card"]
select = ["card.*"]
"""
#: For each card each midnight, in place of each payment.
NIGHTLY = ['snapshots.cards={from="payments",key="card",every="day",start="2025-01-01"}', "matrix.from=cards"]
#: How long after it happens a payment reaches Kafka.
DELAY = timedelta(seconds=1)

chance = random.Random(1)


def payment(at: datetime) -> str:
    amount = round(chance.lognormvariate(3, 1), 2)
    card = f"c{chance.randrange(20)}"
    return json.dumps({"id": f"p{chance.getrandbits(64)}", "paid_at": at.isoformat(), "card": card, "amount": amount})


def backfold(folder: Path, *arguments: str) -> str:
    """Runs a command as if it were typed. A finding is no failure."""
    done = subprocess.run(["backfold", *arguments], cwd=folder, stdout=subprocess.PIPE, text=True)
    if done.returncode > 1:
        sys.exit(done.returncode)
    if "--json" not in arguments:
        print("$ backfold", *arguments, f"\n{done.stdout}")
    return done.stdout


def serve(folder: Path, kafka: Kafka, journal: str, *options: str) -> None:
    """For a few seconds, scores each payment as it happens, while its event is still on its way."""
    own = ["--journal", journal, "--listen", "127.0.0.1:0", "--kafka", kafka.address, "--strict-requests"]
    with subprocess.Popen(
        ["backfold", "serve", "spec.toml", *own, *options], cwd=folder, stdout=subprocess.PIPE
    ) as server:
        try:
            assert server.stdout
            url = server.stdout.readline().split()[-1].decode()
            while not requests.get(f"{url}/readyz").ok:
                time.sleep(0.1)
            producer = kafka.producer()
            for _ in range(100):
                row = payment(datetime.now(UTC) - DELAY)
                producer.produce("payments", row)
                requests.post(f"{url}/v1/features", json.dumps({"card": json.loads(row)["card"]})).raise_for_status()
                time.sleep(0.03)
            producer.flush()
            time.sleep(1)
        finally:
            server.terminate()


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for part in ("kafka", "redis"):
        (folder / part).mkdir()
    now = datetime.now(UTC)
    (folder / "spec.toml").write_text(SPEC)
    (folder / "payments.jsonl").write_text("\n".join(payment(now - timedelta(hours=hours)) for hours in range(1, 720)))
    backfold(folder, "build", "spec.toml", "-o", "training.parquet")

    with Kafka(folder / "kafka") as kafka:
        kafka.create("payments", partitions=3)
        serve(folder, kafka, "journal")
        backfold(folder, "verify", "journal", "--skew")

        # Training saw each payment at once, and serving did not. With the advice, both wait alike.
        [advice] = json.loads(backfold(folder, "verify", "journal", "--skew", "--json"))["skew"]["advice"]
        setting = f"{advice['section']}.{advice['key']}={advice['value']} + interval '1s'"  # with a margin
        serve(folder, kafka, "advised", "--set", setting, "--kafka-start", "latest")
        backfold(folder, "verify", "advised", "--skew")

    with Redis(folder / "redis") as redis:
        settings = [f"--set={setting}" for setting in [*NIGHTLY, 'sources.payments.path=["payments.jsonl","journal"]']]
        backfold(folder, "build", "spec.toml", *settings, "--at", f"{now:%Y-%m-%d}", "-o", "tonight.parquet")
        backfold(folder, "publish", "tonight.parquet", redis.url, "--name", "cards")
        backfold(folder, "verify", "tonight.parquet", "--published", redis.url, "--name", "cards")
        client = redis.client()
        print("c7:", client.hgetall(f"cards:{client.get('cards:current')!s}:c7"))
