import contextlib
import json
import os
import subprocess
from pathlib import Path

import pyarrow.csv
import pytest

from brokers import NotInstalled

ROOT = Path(__file__).resolve().parents[2]
FLIGHTS = ROOT / "fixtures" / "flights"
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
BINARY = os.environ.setdefault("BACKFOLD_BINARY", str(TARGET / "debug" / "backfold"))

# No test may find real credentials, or look for any.
for name in [
    name
    for name in os.environ
    if name.startswith(("AWS_", "REDISCLI_", "BACKFOLD_REDIS_")) or name.lower().endswith("_proxy")
]:
    del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@contextlib.contextmanager
def installed():
    """Skips a test whose server is not installed, but not in CI."""
    try:
        yield
    except NotInstalled as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The files of a certificate for 127.0.0.1 that is its own authority, and of its key."""
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(
        [*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True, capture_output=True
    )
    return folder / "cert.pem", folder / "key.pem"


@pytest.fixture
def build(tmp_path):
    """Builds a spec's text in the test's folder, and gives the summary."""

    def run(spec, out="out.parquet", status=0):
        (tmp_path / "spec.toml").write_text(spec)
        command = [BINARY, "build", "spec.toml", "-o", out, "--json"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else json.loads(done.stdout)

    return run


@pytest.fixture
def cli(tmp_path):
    """Runs a command in the test's folder, and gives all that it prints."""

    def run(*arguments, status=0):
        done = subprocess.run([BINARY, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture(scope="session")
def flights():
    return pyarrow.csv.read_csv(FLIGHTS / "flights.csv.gz")


@pytest.fixture(scope="session")
def flights_hash():
    """The hash from the CSV file, as the README has it."""
    return (ROOT / "README.md").read_text().split("  hash     ")[1].split()[0]
