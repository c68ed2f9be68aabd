"""Imported public models against CTranslate2, on the same threads, in 32 bits and in 8."""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from entrants import json_of, print_table

PROMPT = "The history of the printing press begins"
NEW_TOKENS = 128
INSTRUCTION = "translate English to German:"
LINES = 200
TYPES = {"f32": "float32", "q8": "int8"}  # our name, and theirs

# Gives its seconds and its texts.
Run = Callable[[], tuple[float, list[str]]]


def import_model(name: str, out: Path, program: str) -> str:
    """Gives the folder that it comes from."""
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "*.txt", "*.model", "model.safetensors"]
    source = str(
        snapshot_download(
            name, allow_patterns=patterns, ignore_patterns=["onnx/*", "openvino/*", "coreml/*"]
        )
    )
    json_of(program, "import", source, "--out", out, "--json")
    return source


def convert(name: str, folder: Path, program: str) -> str:
    """Makes `folder`/ours and `folder`/theirs, and gives the folder that they come from."""
    import ctranslate2

    source = import_model(name, folder / "ours", program)
    ctranslate2.converters.TransformersConverter(source).convert(str(folder / "theirs"))
    return source


def race(title: str, ours: Run, theirs: dict[str, Run], rounds: int) -> None:
    runs = {"Headway": ours} | theirs
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    texts = {}
    print(f"{title}: {rounds} rounds", file=sys.stderr)
    for number in range(rounds):
        for name in reversed(runs) if number % 2 == 0 else runs:
            taken, texts[name] = runs[name]()
            seconds[name].append(taken)

    def row(name: str) -> list[str]:
        ratios = [a / b for a, b in zip(seconds[name], seconds["Headway"], strict=True)]
        low, middle, high = statistics.quantiles(ratios, method="inclusive")
        same = sum(a == b for a, b in zip(texts[name], texts["Headway"], strict=True))
        compared = [f"{middle:.2f} ({low:.2f} to {high:.2f})", f"{same} of {len(texts[name])}"]
        median = f"{statistics.median(seconds[name]):.2f}"
        return [name, median, *(compared if name in theirs else ["", ""])]

    heads = [title, "Seconds", "Headway's speed-up (quartiles)", "Same text"]
    print_table(heads, [row(name) for name in runs])


def race_gpt2(options: argparse.Namespace) -> None:
    """From the prompt to the last token; neither side's loading counts."""
    import ctranslate2
    from transformers import AutoTokenizer

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = convert("openai-community/gpt2", folder, options.headway)
        tokenizer = AutoTokenizer.from_pretrained(source)

        def ours(weights: str) -> tuple[float, list[str]]:
            result = json_of(
                *(options.headway, "generate", folder / "ours", "--prompt", PROMPT, "--json"),
                *("--tokens", NEW_TOKENS, "--temperature", 0, "--threads", options.threads),
                *("--weights", weights),
            )
            seconds = (result["tokens"] - 1) / result["tokens_per_second"]
            return result["prompt_seconds"] + seconds, [result["text"]]

        def theirs(generator: Any) -> tuple[float, list[str]]:
            start = time.perf_counter()
            result = generator.generate_batch(
                [tokenizer.tokenize(PROMPT)], max_length=NEW_TOKENS, include_prompt_in_result=False
            )
            return time.perf_counter() - start, [tokenizer.decode(result[0].sequences_ids[0])]

        for weights, kind in TYPES.items():
            generator = ctranslate2.Generator(
                str(folder / "theirs"), compute_type=kind, intra_threads=options.threads
            )
            theirs(generator)
            peers: dict[str, Run] = {f"CTranslate2 {kind}": partial(theirs, generator)}
            title = f"GPT-2, {weights}, {NEW_TOKENS} tokens"
            race(title, partial(ours, weights), peers, options.rounds)


def race_t5(options: argparse.Namespace) -> None:
    """Both sides' loading counts. Headway's time is that of its whole command."""
    import ctranslate2
    from transformers import AutoTokenizer

    if not options.lines.is_file():
        print(f"Skipped t5: there is no {options.lines}; see --lines\n")
        return
    lines = options.lines.read_text().split("\n")[:LINES]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = convert("google-t5/t5-small", folder, options.headway)
        tokenizer = AutoTokenizer.from_pretrained(source)
        (folder / "lines.txt").write_text("\n".join(lines) + "\n")
        sources = [[*tokenizer.tokenize(f"{INSTRUCTION} {line}"), "</s>"] for line in lines]

        def ours(weights: str) -> tuple[float, list[str]]:
            start = time.perf_counter()
            result = json_of(
                *(options.headway, "translate", folder / "ours", folder / "lines.txt", "--json"),
                *("--source-prefix", INSTRUCTION, "--beam", 4, "--threads", options.threads),
                *("--weights", weights),
            )
            return time.perf_counter() - start, [each["text"] for each in result["outputs"]]

        def theirs(kind: str, batch: int) -> tuple[float, list[str]]:
            start = time.perf_counter()
            translator = ctranslate2.Translator(
                str(folder / "theirs"), compute_type=kind, intra_threads=options.threads
            )
            results = translator.translate_batch(
                sources, beam_size=4, length_penalty=0.6, max_batch_size=batch
            )
            taken = time.perf_counter() - start
            return taken, [
                tokenizer.convert_tokens_to_string(each.hypotheses[0]) for each in results
            ]

        for weights, kind in TYPES.items():
            peers: dict[str, Run] = {
                f"CTranslate2 {kind}, batches of {batch}": partial(theirs, kind, batch)
                for batch in (32, 128)
            }
            title = f"T5-small, {weights}, {len(lines)} lines"
            race(title, partial(ours, weights), peers, min(options.rounds, 3))
