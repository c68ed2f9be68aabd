"""`headway serve` with GPT-2 on loopback: what batching gains, and how it bears a mixed load."""

import argparse
import json
import re
import socket
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPResponse
from pathlib import Path

from entrants import print_table
from public_models import import_model

NEW_TOKENS = 64
CLIENTS = 32
WAVES = 5
SUBJECTS = ["printing", "rice", "chess", "glass", "sailing", "opera", "algebra", "tea"]


def post(body: bytes) -> bytes:
    head = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    return head.encode() + b"\r\n" + body


def completion(number: int, tokens: int, stream: bool = False) -> bytes:
    prompt = f"The history of {SUBJECTS[number % len(SUBJECTS)]} begins"
    # The end of a text is ruled out, so that every request is as long.
    fields = {"prompt": prompt, "max_tokens": tokens, "seed": 1, "logit_bias": {50256: -100}}
    return post(json.dumps(fields | {"stream": stream}).encode())


MALFORMED = [
    (post(b'{"prompt": '), 400),
    (post(b'{"prompt": "\xff"}'), 400),
    (post(b'{"max_tokens": -1}'), 400),
    (post(b"[" * 500_000), 400),
    (post(json.dumps({"prompt": "word " * 5000}).encode()), 400),
    (post(b" " * 3_000_000), 413),
    (b"\x00\x01 not HTTP\r\n\r\n", 400),
    (b"GET /nowhere HTTP/1.1\r\n\r\n", 404),
]


def ask(port: int, request: bytes) -> tuple[int, str]:
    """The status, and the completion or the error's message. Raises unless the reply is valid."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(request)
        with HTTPResponse(connection) as reply:
            reply.begin()
            body = reply.read().decode()
    if reply.status != 200:
        return reply.status, json.loads(body)["error"]["message"]
    events = body.removesuffix("data: [DONE]\n\n").split("\n\n")
    chunks = [json.loads(event.removeprefix("data: ")) for event in events if event]
    if chunks[-1]["choices"][0]["finish_reason"] != "length":
        raise RuntimeError(f"a completion ended early: {body}")
    return 200, "".join(chunk["choices"][0]["text"] for chunk in chunks)


def tokens_per_second(port: int, clients: int) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        replies = list(pool.map(lambda i: ask(port, completion(i, NEW_TOKENS)), range(clients)))
    if any(status != 200 for status, _ in replies):
        raise RuntimeError(f"a request failed: {replies}")
    return clients * NEW_TOKENS / (time.perf_counter() - start)


def measure_batching(port: int, rounds: int) -> None:
    rates = [[tokens_per_second(port, clients) for clients in (1, 8)] for _ in range(rounds)]
    one, eight = (statistics.median(column) for column in zip(*rates, strict=True))
    low, middle, high = statistics.quantiles([b / a for a, b in rates], method="inclusive")
    row = [f"{one:.1f}", f"{eight:.1f}", f"{middle:.2f} ({low:.2f} to {high:.2f})"]
    print_table(["Tokens a second, 1 client", "8 clients", "Ratio (quartiles)"], [row])


def memory_of(process: int, kind: str) -> float:
    """In MB."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(rf"{kind}:\s*(\d+)", status)[0]) * 1024 / 1e6


def measure_load(port: int, process: int) -> None:
    """In a wave, each client makes two good requests, two bad ones, and one that it hangs up on."""
    alone = [ask(port, completion(i, 16)) for i in range(len(SUBJECTS))]

    def client(number: int) -> Counter[str]:
        tally: Counter[str] = Counter()
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(completion(number, 2000))
            time.sleep(0.2)
        for turn in range(2):
            request, status = MALFORMED[(number + 3 * turn) % len(MALFORMED)]
            tally["refused"] += ask(port, request)[0] == status
            reply = ask(port, completion(number, 16, stream=turn == 1))
            tally["same"] += reply == alone[number % len(alone)]
        return tally

    rows = []
    for wave in range(1, WAVES + 1):
        with ThreadPoolExecutor(CLIENTS) as pool:
            tally = sum(pool.map(client, range(CLIENTS)), Counter[str]())
        counts = [f"{tally[key]} of {2 * CLIENTS}" for key in ("same", "refused")]
        rows.append([str(wave), *counts, f"{memory_of(process, 'VmRSS'):.0f}"])
    print_table(["Wave", "The text that it gets alone", "Refused rightly", "Memory, MB"], rows)


@contextmanager
def served(model: Path, options: argparse.Namespace, *more: str) -> Iterator[tuple[int, int]]:
    """Gives the server's port and process."""
    flags = ["--port=0", "--json", "--quiet", "--device=cpu", f"--threads={options.threads}", *more]
    command = [options.headway, "serve", model, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            yield json.loads(server.stdout.readline())["port"], server.pid
        finally:
            server.terminate()


def measure(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "gpt2")
        import_model("openai-community/gpt2", model, options.headway)
        with served(model, options) as (port, process):
            measure_batching(port, options.rounds)
            measure_load(port, process)
