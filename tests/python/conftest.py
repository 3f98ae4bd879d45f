import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "debug" / "backfold"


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
