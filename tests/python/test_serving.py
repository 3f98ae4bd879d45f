"""The examples of the page on serving, from top to bottom against one server."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from conftest import BINARY, ROOT

PAGE = (ROOT / "docs/serve.md").read_text()


def blocks(language, page=PAGE):
    return re.findall(rf"```{language}\n(.*?)```", page, re.S)


def test_the_page_runs(tmp_path):
    shutil.copytree(ROOT / "fixtures/payments", tmp_path / "fixtures/payments")
    environment = {**os.environ, "PATH": f"{Path(BINARY).parent}{os.pathsep}{os.environ['PATH']}"}
    here = {"cwd": tmp_path, "env": environment, "text": True, "stdout": subprocess.PIPE}
    with subprocess.Popen([*shlex.split(blocks("sh")[0]), "--listen", "127.0.0.1:0"], **here) as server:
        try:
            address = server.stdout.readline().strip().split("//")[1]
            page = PAGE.replace("127.0.0.1:7070", address)
            lines = "".join(blocks("shell-session", page)).splitlines(keepends=True)
            script = "".join(line[2:] for line in lines if line.startswith("$ "))
            printed = subprocess.run(["bash", "-ec", script], **here).stdout
            assert printed == "".join(line for line in lines if not line.startswith("$ "))

            [client] = blocks("python", page)
            assert subprocess.run([sys.executable, "-c", client], **here).stdout == "2\n"
        finally:
            server.terminate()
    assert server.returncode == 0
