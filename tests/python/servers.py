"""SeaweedFS as an S3 server on loopback, and a relay in front of it that lets a test act in the middle of a read."""

import contextlib
import json
import select
import socket
import socketserver
import subprocess
import threading
import time

from pyarrow import fs

KEY, SECRET = "AKIATESTONLY7", "hush/hush+4096"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Seaweed:
    def __init__(self, program, folder):
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        options = ports | {
            "ip": "127.0.0.1",
            "dir": folder,
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
        }
        self.command = [program, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        self.folder, self.port = folder, ports["s3.port"]
        self.files = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{self.port}",
            allow_bucket_creation=True,
        )

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def wait_until_ready(self):
        deadline = time.monotonic() + 90
        while True:
            try:
                self.files.create_dir("lake")
                return self.put("lake/ready", b".")
            except OSError:
                assert time.monotonic() < deadline and self.process.poll() is None, (self.folder / "log").read_text()
                time.sleep(0.3)

    def put(self, path, content):
        with self.files.open_output_stream(path, compression=None) as file:
            file.write(content)

    def get(self, path):
        return self.files.open_input_stream(path, compression=None).read()


class Relay(socketserver.ThreadingTCPServer):
    """Counts the bytes that come back from a port. `after` holds counts, each with what to do once it is passed."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.received, self.after = port, 0, []
        self.address = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, client, _):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                (client if source is server else server).sendall(data)
                self.received += len(data) * (source is server)
                if self.after and self.received > self.after[0][0]:
                    self.after.pop(0)[1]()
