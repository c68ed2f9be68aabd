"""The server's limits, who may use it, and how requests and the server itself end."""

import gzip
import json
import re
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from program import PROGRAM, STORED, eventually, read_reply, request_bytes, serving

MODEL = STORED / "language-model"
ROUTE = "/v1/completions"
LONG = ["--batch=1", "--max-tokens=10000000"]
ENDLESS = {"max_tokens": 10_000_000}
POST = b"POST /v1/completions HTTP/1.1\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(scope="module")
def server():
    with serving(MODEL, "--max-body-bytes=10000") as started:
        yield started


BAD_REQUESTS = {
    "no JSON": (request_bytes(ROUTE, b"{"), 400),
    "no object": (request_bytes(ROUTE, b"[]"), 400),
    "no UTF-8": (request_bytes(ROUTE, b'{"prompt": "\xff"}'), 400),
    "half a pair": (request_bytes(ROUTE, b'{"prompt": "\\ud800"}'), 400),
    "huge number": (request_bytes(ROUTE, b'{"seed": 1e999}'), 400),
    "deep": (request_bytes(ROUTE, b'{"prompt":' + b"[" * 4000 + b"]" * 4000 + b"}"), 400),
    "no body": (POST + b"\r\n", 400),
    "large": (request_bytes(ROUTE, b" " * 2_000_000), 413),
    "large, unsent": (POST + b"Content-Length: 99999999999999999999999\r\n\r\n", 413),
    "large in chunks": (CHUNKED + (b"1000\r\n" + b" " * 4096 + b"\r\n") * 100, 413),
    "endless chunk line": (CHUNKED + b"1" * 100_000, (400, 413)),
    "large once unpacked": (
        request_bytes(ROUTE, gzip.compress(b" " * 5_000_000), **{"Content-Encoding": "gzip"}),
        (400, 413),
    ),
    "bad chunk": (CHUNKED + b"zz\r\n", 400),
    "bad length": (POST + b"Content-Length: -1\r\n\r\n", 400),
    "two lengths": (POST + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n{} ", 400),
    "many headers": (POST + b"A: b\r\n" * 50_000, (400, 431)),
    "long headers": (POST + (b"A: " + b"b" * 1000 + b"\r\n") * 33 + b"\r\n", 431),
    "endless header": (POST + b"G" * 100_000, (400, 431)),
    "long path": (b"GET /" + b"a" * 10_000 + b" HTTP/1.1\r\n\r\n", 414),
    "no HTTP": (b"\x16\x03\xff junk\r\n\r\n", 400),
    "odd path": (b"GET /%ff%0a HTTP/1.1\r\n\r\n", 404),
    "other route": (request_bytes("/v1/translate", {}), 404),
    "other method": (request_bytes(ROUTE), 405),
    "other site": (request_bytes(ROUTE, {}, Origin="http://site.example"), 403),
    "other name": (request_bytes(ROUTE, {}, Host="site.example"), 403),
}


@pytest.mark.parametrize("name", BAD_REQUESTS)
def test_a_bad_request_gets_an_error_in_json(server, name):
    request, expected = BAD_REQUESTS[name]
    status, reply = server.ask_raw(request)
    assert status in (expected if isinstance(expected, tuple) else [expected])
    assert reply["error"]["message"]


def test_one_connection_takes_requests_of_every_form_in_turn(server):
    odd = {"Content-Type": "multipart/form-data", "Range": "bytes=0-3", "Accept-Encoding": "gzip"}
    with server.send(b"") as connection:
        for request, status in [
            (request_bytes(ROUTE, b"{" + b" " * 9000 + b"}", **odd), 200),
            (request_bytes(ROUTE, {"top_p": 7}), 400),
            (CHUNKED + b"1\r\n{\r\n1\r\n}\r\n0\r\n\r\n", 200),
            (request_bytes("/health"), 200),
        ]:
            connection.sendall(request)
            found, _, body = read_reply(connection)
            assert found == status
            assert json.loads(body)


def test_a_body_that_was_not_read_is_never_taken_for_a_request(server):
    with server.send(request_bytes("/nowhere", request_bytes("/health"))) as connection:
        assert connection.makefile("rb").read().count(b"HTTP/1.1 ") == 1


def peak_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@pytest.mark.parametrize("item", [b"1,", b"[],", b'"",'])
def test_large_requests_that_are_refused_take_little_more_memory_than_their_bodies(item):
    request = request_bytes(ROUTE, b'{"prompt":[' + item * (10**6 // len(item)) + b'1],"n":1}')
    with serving(MODEL, "--max-prompt-tokens=64") as server, ThreadPoolExecutor(64) as clients:
        before = peak_megabytes(server)
        assert {status for status, _ in clients.map(server.ask_raw, [request] * 64)} == {400}
        assert peak_megabytes(server) - before < 200


def test_a_large_request_that_waits_for_the_model_holds_up_no_other():
    padding = {"model": "x" * 100_000}
    with serving(MODEL, *LONG) as server, server.send(request_bytes(ROUTE, ENDLESS | padding)):
        server.await_load(running=1, waiting=0)
        assert server.ask(ROUTE, padding | {"top_p": 7})[0] == 400


@pytest.mark.parametrize("start", [b"", POST + b"A: ", CHUNKED])
def test_a_line_without_an_end_is_cut_off(start):
    with serving(MODEL) as server, server.send(start) as connection:
        connection.settimeout(2)
        with suppress(ConnectionError, TimeoutError):
            for _ in range(400):
                connection.sendall(b"1" * 10**6)
        connection.settimeout(10)
        # Newer versions of cpp-httplib hang up on an endless first line before it can be answered.
        with suppress(*([] if start else [ConnectionError])):
            assert read_reply(connection)[0] in (400, 413, 414, 431)
        assert peak_megabytes(server) < 200


def test_slow_requests_time_out_and_idle_connections_are_closed(server):
    starts = [b"", POST + b"A: ", POST + b"Content-Length: 999\r\n\r\n"]
    with ExitStack() as stack:
        idle, *slow = (stack.enter_context(server.send(start)) for start in starts)
        for _ in range(18):
            time.sleep(1)
            for connection in slow:
                connection.sendall(b" ")
        assert [read_reply(connection)[0] for connection in slow] == [408, 408]
        assert idle.recv(1) == b""


def test_a_client_that_closes_its_sending_side_is_told_that_its_work_was_dropped():
    with serving(MODEL, *LONG) as server, server.send(request_bytes(ROUTE, ENDLESS)) as connection:
        server.await_load(running=1, waiting=0)
        connection.shutdown(socket.SHUT_WR)
        status, _, body = read_reply(connection)
        assert (status, json.loads(body)["error"]["code"]) == (400, "client_gone")


def test_a_key_guards_all_but_the_page_and_the_health_check():
    with serving(MODEL, HEADWAY_API_KEY="secret") as server:
        for header in ["", "Bearer", "Bearer secre", "Bearer secretsecret", "secret"]:
            assert server.ask(ROUTE, {}, Authorization=header)[0] == 401
        assert server.ask("/v1/models")[0] == 401
        assert server.ask(ROUTE, {}, Authorization="Bearer secret", Host="site.example")[0] == 200
        assert server.ask("/health")[0] == 200
        with server.send(request_bytes("/")) as connection:
            assert "<title>Headway" in read_reply(connection)[2]


def test_it_does_not_start_in_the_open_without_a_key_or_on_a_port_in_use(server):
    for flags, reason in [
        (["--host=0.0.0.0", "--port=0"], "needs a key"),
        ([f"--port={server.port}"], "in use"),
    ]:
        done = subprocess.run([PROGRAM, "serve", MODEL, *flags], capture_output=True, timeout=60)
        assert (done.returncode, reason.encode() in done.stderr) == (2, True)


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses_and_clients_that_leave_free_their_work(stream):
    request = request_bytes(ROUTE, ENDLESS | {"stream": stream})
    with serving(MODEL, *LONG, "--queue=1") as server:
        with server.send(request):
            server.await_load(running=1, waiting=0)
            with server.send(request):
                server.await_load(running=1, waiting=1)
                status, reply = server.ask(ROUTE, {})
                assert (status, reply["error"]["code"]) == (503, "overloaded")
            server.await_load(running=1, waiting=0)
        server.await_load(running=0, waiting=0)
        assert server.ask(ROUTE, {})[0] == 200


def test_a_burst_that_fits_the_free_decoders_is_not_refused():
    with serving(MODEL, "--queue=1", "--batch=8") as server, ExitStack() as stack:
        connections = [stack.enter_context(server.send(b"")) for _ in range(9)]
        for connection in connections:
            connection.sendall(request_bytes(ROUTE, {}))
        assert [read_reply(connection)[0] for connection in connections] == [200] * 9


def test_connections_beyond_the_limit_are_told_so():
    with serving(MODEL, "--queue=1") as server:
        with ExitStack() as idle:
            for _ in range(260):
                idle.enter_context(server.send(b""))
            assert server.ask(ROUTE, {})[0] == 503
        eventually(lambda: server.ask(ROUTE, {})[0] == 200)


def is_closed(server):
    try:
        socket.create_connection(("127.0.0.1", server.port)).close()
    except ConnectionError:
        return True
    return False


def test_sigterm_finishes_the_requests_in_hand_and_takes_no_more():
    with serving(MODEL, *LONG) as server, ExitStack() as stack:
        stack.enter_context(server.send(b""))
        running = stack.enter_context(server.send(request_bytes(ROUTE, ENDLESS)))
        server.await_load(running=1, waiting=0)
        waiting = stack.enter_context(server.send(request_bytes(ROUTE, {"max_tokens": 5})))
        server.await_load(running=1, waiting=1)
        server.process.terminate()
        eventually(lambda: is_closed(server))
        running.close()
        status, headers, body = read_reply(waiting)
        assert (status, headers["Connection"]) == (200, "close")
        assert json.loads(body)["usage"]["completion_tokens"] == 5
        assert server.process.wait(10) == 0


def test_sigterm_lets_a_stream_run_to_its_end():
    with serving(MODEL, *LONG) as server, ExitStack() as stack:
        running = stack.enter_context(server.send(request_bytes(ROUTE, ENDLESS)))
        server.await_load(running=1, waiting=0)
        stream = stack.enter_context(server.send(request_bytes(ROUTE, {"stream": True})))
        server.await_load(running=1, waiting=1)
        server.process.terminate()
        eventually(lambda: is_closed(server))
        running.close()
        assert read_reply(stream)[2].endswith("data: [DONE]\n\n")
        assert server.process.wait(10) == 0


def test_a_second_signal_ends_it_at_once():
    with serving(MODEL, *LONG) as server, server.send(request_bytes(ROUTE, ENDLESS)):
        server.await_load(running=1, waiting=0)
        server.process.send_signal(signal.SIGINT)
        eventually(lambda: is_closed(server))
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(10) == 130
