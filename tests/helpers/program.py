"""Runs the program, and its server, as a user would. $HEADWAY names another build of it."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager
from http.client import HTTPResponse
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build" / "release"
PROGRAM = Path(os.environ.get("HEADWAY", BUILD / "headway")).absolute()
STORED = ROOT / "tests" / "fixtures" / "v1"
CHAT_MODEL = STORED.with_name("v2-chat") / "model"


def result_of(*arguments, stdin=""):
    command = [PROGRAM, *map(str, arguments), "--json"]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def read_reply(connection):
    """The status, the headers, and the body, which must be UTF-8."""
    with HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, reply.headers, reply.read().decode()


def request_bytes(path, body=None, **headers):
    data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
    headers = {"Host": "localhost", "Content-Length": len(data)} | headers
    lines = [f"{'GET' if body is None else 'POST'} {path} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + data


class Server:
    def __init__(self, process):
        self.process = process
        started = json.loads(process.stdout.readline())
        self.url, self.port = started["url"], started["port"]

    def send(self, data):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(data)
        return connection

    def ask_raw(self, data):
        """The status and the JSON."""
        with self.send(data) as connection:
            status, headers, body = read_reply(connection)
        assert headers["Content-Type"] == "application/json"
        return status, json.loads(body)

    def ask(self, path, body=None, **headers):
        return self.ask_raw(request_bytes(path, body, **headers))

    def await_load(self, running, waiting):
        wanted = {"status": "ok", "running": running, "waiting": waiting}
        eventually(lambda: self.ask("/health") == (200, wanted))


@contextmanager
def serving(model, *flags, **environment):
    command = [PROGRAM, "serve", model, "--port=0", "--json", "--quiet", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        try:
            yield Server(process)
            if process.returncode is None:
                process.terminate()
                assert process.wait(60) == 0
        finally:
            process.kill()
