"""S3 on loopback: SeaweedFS, a relay in front of it that lets a test act in the middle of a read, and a mock for the
keys and faults that SeaweedFS cannot have."""

import contextlib
import hashlib
import http.server
import json
import select
import socket
import socketserver
import subprocess
import threading
import time
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

from pyarrow import fs

from brokers import free_ports

KEY, SECRET = "AKIATESTONLY7", "hush/hush+4096"


class Seaweed:
    def __init__(self, program, folder):
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        anyone = {"name": "anonymous", "actions": ["Read:public", "List:public"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user, anyone]}))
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


class Mock(http.server.ThreadingHTTPServer):
    """One bucket that takes any key and any credentials, and lists two keys a page."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockHandler)
        self.address = f"http://127.0.0.1:{self.server_address[1]}"
        self.objects, self.parts = {}, {}
        # Only prefixes that start with this may be listed.
        self.listable = ""
        # Seconds between one 64 KiB of an object and the next.
        self.pause = 0
        # What happens to the next transfers of objects: "stall" halfway, or a status.
        self.faults = []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, *_):
        """A client may hang up at any time."""


class MockHandler(http.server.BaseHTTPRequestHandler):
    STEP = 1 << 16

    def log_message(self, *_):
        pass

    def parse_request(self):
        parsed = super().parse_request()
        url = urlsplit(self.path)
        self.key = unquote(url.path).removeprefix("/lake").removeprefix("/")
        self.query = {name: values[0] for name, values in parse_qs(url.query, keep_blank_values=True).items()}
        return parsed

    def head(self, status, length=0, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def xml(self, text):
        self.head(200, len(text.encode()))
        self.wfile.write(text.encode())

    def next_fault(self):
        return self.server.faults.pop(0) if self.server.faults else None

    def steps(self, length, fault):
        for start in range(0, length, self.STEP):
            if fault == "stall" and start + self.STEP > length // 2:
                self.rfile.read()
                raise ConnectionError
            yield start, min(length, start + self.STEP)
            time.sleep(self.server.pause)

    def list(self):
        prefix, objects = self.query.get("prefix", ""), self.server.objects
        if not prefix.startswith(self.server.listable):
            return self.head(403)
        after = self.query.get("continuation-token", self.query.get("start-after", ""))
        keys = sorted(key for key in objects if key.startswith(prefix) and key > after)
        entries = "".join(
            f"<Contents><Key>{escape(key)}</Key><Size>{len(objects[key])}</Size><ETag>{etag(objects[key])}</ETag>"
            "<LastModified>2025-01-01T00:00:00Z</LastModified></Contents>"
            for key in keys[:2]
        )
        token = f"<NextContinuationToken>{escape(keys[1])}</NextContinuationToken>" if keys[2:] else ""
        self.xml(f"<ListBucketResult>{entries}{token}</ListBucketResult>")

    def do_HEAD(self):
        content = self.server.objects.get(self.key)
        self.head(404) if content is None else self.head(200, len(content), ETag=etag(content))

    def do_GET(self):
        if "list-type" in self.query:
            return self.list()
        if self.key not in self.server.objects:
            return self.head(404)
        whole = content = self.server.objects[self.key]
        if isinstance(fault := self.next_fault(), int):
            return self.head(fault)
        if wanted := self.headers["Range"]:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            content = whole[first : last + 1]
            self.head(206, len(content), ETag=etag(whole), Content_Range=f"bytes {first}-{last}/{len(whole)}")
        else:
            self.head(200, len(content), ETag=etag(whole))
        for start, end in self.steps(len(content), fault):
            self.wfile.write(content[start:end])

    def do_PUT(self):
        fault = self.next_fault()
        steps = self.steps(int(self.headers["Content-Length"]), fault)
        content = b"".join(self.rfile.read(end - start) for start, end in steps)
        if fault:
            return self.head(fault)
        if "partNumber" in self.query:
            self.server.parts[int(self.query["partNumber"])] = content
        else:
            self.server.objects[self.key] = content
        self.head(200, ETag=etag(content))

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if "uploadId" in self.query:
            self.server.objects[self.key] = b"".join(part for _, part in sorted(self.server.parts.items()))
        self.xml("<Result><UploadId>1</UploadId><ETag>1</ETag></Result>")

    def do_DELETE(self):
        self.head(204)


def etag(content):
    return f'"{hashlib.md5(content).hexdigest()}"'
