"""SmolLM2 behind `headway serve`, against the libraries of llama.cpp and CTranslate2."""

import argparse
import itertools
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from entrants import json_of, print_table
from public_models import convert
from serving import ask, memory_of, post, served

WINDOW = 512
WINDOWS = 4
# The prompts of one request each, their length, and the tokens to generate for each.
JOBS = {"Generating": (1, 1, 64), "Eight clients": (8, 1, 32), "Prompt": (1, WINDOW, 1)}
PEERS_TYPES = {"bf16": ["bf16", "f16"], "q8": ["q8"], "q4": ["q4"]}
ENDS = {0: -100, 2: -100}  # ruled out, so that every reply is as long

Generate = Callable[[list[list[int]], int], object]


def from_server(port: int, prompts: list[list[int]], tokens: int) -> None:
    fields = {"max_tokens": tokens, "temperature": 0, "logit_bias": ENDS}
    requests = [post(json.dumps(fields | {"prompt": one}).encode()) for one in prompts]
    with ThreadPoolExecutor(len(prompts)) as pool:
        for status, text in pool.map(partial(ask, port), requests):
            if status != 200:
                raise RuntimeError(text)


def from_ctranslate2(folder: Path, kind: str, threads: int) -> Generate:
    import ctranslate2

    generator = ctranslate2.Generator(str(folder), compute_type=kind, intra_threads=threads)
    names = json.loads((folder / "vocabulary.json").read_text())
    return lambda prompts, tokens: generator.generate_batch(
        [[names[token] for token in one] for one in prompts],
        max_length=tokens,
        include_prompt_in_result=False,
    )


def race(
    job: str, runs: dict[str, Generate], ids: list[int], rounds: int
) -> tuple[float, list[str]]:
    """Our tokens a second, and a row. Each peer has one trial, and the fastest races."""
    rows, length, tokens = JOBS[job]
    starts = itertools.count()  # no prompt comes twice, as the server would remember it

    def seconds(name: str) -> float:
        prompts = [ids[start : start + length] for start in itertools.islice(starts, rows)]
        start = time.perf_counter()
        runs[name](prompts, tokens)
        return time.perf_counter() - start

    for run in runs.values():
        run([[1]] * rows, 2)
    peer = min((name for name in runs if name != "Headway"), key=seconds)
    rates: dict[str, list[float]] = {"Headway": [], peer: []}
    for number in range(rounds):
        for name in reversed(rates) if number % 2 == 0 else rates:
            rates[name].append(rows * length * tokens / seconds(name))
    ratios = [a / b for a, b in zip(*rates.values(), strict=True)]
    low, middle, high = statistics.quantiles(ratios, method="inclusive")
    ours, theirs = map(statistics.median, rates.values())
    return ours, [f"{ours:.0f}", f"{theirs:.0f}", peer, f"{middle:.2f} ({low:.2f} to {high:.2f})"]


def reading_speed(options: argparse.Namespace) -> float:
    """Bytes a second, of far more than any cache holds."""
    timed = json_of(
        *(options.headway, "bench", "--generate", "--json", "--threads", options.threads),
        *("--arch", "llama", "--set", "width=1024", "--set", "depth=10", "--context", 2),
    )
    return float(timed["weight_bytes"] / timed["read_seconds"])


def first_token(model: Path, weights: str, options: argparse.Namespace) -> float:
    """The whole of a command that gives one token."""
    start = time.perf_counter()
    json_of(
        *(options.headway, "generate", model, "--prompt", "The history of printing begins"),
        *("--tokens", 1, "--weights", weights, "--threads", options.threads, "--json"),
    )
    return time.perf_counter() - start


def dump(folder: Path, options: argparse.Namespace, **request: object) -> Any:
    """Gives the ids of the request's texts, and leaves the logits of its tokens in the folder."""
    (folder / "request.json").write_text(json.dumps({"texts": [], "source": []} | request))
    subprocess.run(
        [Path(options.headway).with_name("parity_dump"), folder, folder / "ours"], check=True
    )
    return json.loads((folder / "ids.json").read_text())


def race_speed(folder: Path, ids: list[int], options: argparse.Namespace) -> None:
    import llama_peer

    speeds, loads = [], []
    for weights, types in PEERS_TYPES.items():
        files = {kind: llama_peer.convert(folder / "full.gguf", kind) for kind in types}
        firsts = [first_token(folder / "ours", weights, options) for _ in range(options.rounds)]
        with served(folder / "ours", options, f"--weights={weights}") as (port, process):
            for job, (rows, _, _) in JOBS.items():
                runs: dict[str, Generate] = {"Headway": partial(from_server, port)}
                with ExitStack() as peers:
                    for kind, flash in itertools.product(types, (False, True)):
                        peer = llama_peer.LlamaCpp(files[kind], options.threads, flash, rows)
                        name = f"llama.cpp, {kind}{', flash attention' if flash else ''}"
                        runs[name] = peers.enter_context(closing(peer)).generate
                    if job == "Prompt":
                        kind = "float32" if weights == "bf16" else "int8"
                        runs[f"CTranslate2, {kind}"] = from_ctranslate2(
                            folder / "theirs", kind, options.threads
                        )
                    rate, row = race(job, runs, ids, options.rounds)
                speeds.append([weights, job, *row])
                if job == "Generating":
                    size = files[weights].stat().st_size
                    share = f"{rate * size / reading_speed(options):.0%}"
                    peak = f"{memory_of(process, 'VmHWM'):.0f}"
                    loads.append(
                        [
                            weights,
                            f"{size / 1e6:.0f}",
                            share,
                            peak,
                            f"{statistics.median(firsts):.2f}",
                        ]
                    )
    heads = ["Headway, tokens a second", "The peer's", "The fastest peer", "Ratio (quartiles)"]
    print_table(["Weights", "Job", *heads], speeds)
    heads = ["MB", "Share of memory's speed", "The server's peak, MB", "First token, s"]
    print_table(["Weights", *heads], loads)


def compare_divergence(folder: Path, ids: list[int], options: argparse.Namespace) -> None:
    """From our float32 logits, over the second half of each window, as llama.cpp measures it."""
    import llama_peer
    import numpy as np

    def later_half(logits: Any) -> Any:
        kept = logits.reshape(WINDOW, -1)[WINDOW // 2 :]
        lowered = kept - kept.max(axis=1, keepdims=True)
        return lowered - np.log(np.exp(lowered).sum(axis=1, keepdims=True, dtype=np.float64))

    def ours(weights: str, window: list[int]) -> Any:
        dump(folder, options, tokens=window, weights=weights)
        return later_half(np.fromfile(folder / "logits.f32", np.float32))

    def theirs(weights: str, window: list[int]) -> Any:
        file = llama_peer.convert(folder / "full.gguf", weights)
        with closing(llama_peer.LlamaCpp(file, options.threads, flash=False)) as peer:
            return later_half(peer.feed([window], all_logits=True))

    sums = {weights: np.zeros(2) for weights in PEERS_TYPES}
    for start in range(0, WINDOWS * WINDOW, WINDOW):
        window = ids[start : start + WINDOW]
        full = ours("f32", window)
        chances = np.exp(full)
        for weights, total in sums.items():
            total += [
                (chances * (full - side(weights, window))).sum(1).mean() for side in (ours, theirs)
            ]
    rows = [
        [weights, *(f"{one / WINDOWS:.5f}" for one in total)] for weights, total in sums.items()
    ]
    print_table(["Weights", "Headway's KL divergence, nats", "llama.cpp's"], rows)


def race_smollm(size: str, options: argparse.Namespace) -> None:
    if not options.prose.is_file():
        print(f"Skipped SmolLM2: there is no {options.prose}; see --prose\n")
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        convert(f"HuggingFaceTB/SmolLM2-{size}-Instruct", folder, options.headway)
        json_of(
            *(options.headway, "export", folder / "ours", "--format", "gguf", "--weights", "f32"),
            *("--out", folder / "full.gguf", "--json"),
        )
        (ids,) = dump(folder, options, texts=[options.prose.read_text()[:20_000]])
        print(f"SmolLM2-{size}\n")
        race_speed(folder, ids, options)
        compare_divergence(folder, ids, options)
