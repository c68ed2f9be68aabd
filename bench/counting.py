"""The default against a 5-gram, a compressor and an earlier Headway, in test bits per byte."""

import argparse
import gzip
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias

import numpy as np
import sentencepiece
from entrants import json_of, print_table
from numpy.typing import NDArray

Text = dict[str, bytes]  # by split
Ids: TypeAlias = NDArray[np.uint64]

BUDGETS = (2, 5, 60)
EARLIER_SECONDS = 180
ORDER = 5


def texts(options: argparse.Namespace) -> Iterator[tuple[str, Text]]:
    def read(folder: Path, *names: str) -> Text:
        train, valid, test = ((folder / name).read_bytes() for name in names)
        return {"train": gzip.decompress(train), "valid": valid, "test": test}

    data = options.books.parent
    yield "Books", read(options.books, "train.txt.gz", "valid.txt", "test.txt")
    files: dict[str, list[bytes]] = {"train": [], "valid": [], "test": []}
    for number, file in enumerate(sorted(options.code.rglob("*.py"))):
        files[{0: "valid", 12: "test"}.get(number % 25, "train")].append(file.read_bytes())
    yield "Code", {split: b"".join(own) for split, own in files.items()}
    lines = (data / "tinyshakespeare" / "input.txt").read_bytes().splitlines(keepends=True)
    # zpaq's model grows at 2 ** 20 bytes, which would flatter a test text that crosses that.
    parts = {"train": lines[:38000], "valid": lines[38000:39000], "test": lines[39000:]}
    yield "Tiny Shakespeare", {split: b"".join(own) for split, own in parts.items()}
    yield "German", read(data / "multi30k", "train.de.gz", "val.de", "test_2016_flickr.de")


def zpaq_bits(text: Text, folder: Path) -> float:
    """By how much an archive of the training text grows when the test text is appended to that."""

    def archived(name: str, contents: bytes) -> int:
        (folder / name).write_bytes(contents)
        command = ["zpaq", "add", f"{name}.zpaq", name, "-m5"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return (folder / f"{name}.zpaq").stat().st_size

    with ThreadPoolExecutor() as pool:
        alone, both = pool.map(archived, "ab", (text["train"], text["train"] + text["test"]))
    return 8 * (both - alone)


def ending_at_each(ids: Ids) -> list[Ids]:
    """For each length up to ORDER, a 64-bit hash of the n-gram that ends at each place."""
    hashes = [np.zeros_like(ids)]
    for _ in range(ORDER):
        hashes.append((np.roll(hashes[-1], 1) + ids + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15))
    return hashes


def look_up(keys: Ids, values: NDArray[np.generic], wanted: Ids) -> NDArray[np.float64]:
    at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[at] == wanted, values[at], 0).astype(np.float64)


def five_gram_bits(text: Text, tokenizer: Path) -> float:
    """Interpolated modified Kneser-Ney on Headway's subwords, with every n-gram kept."""
    model = sentencepiece.SentencePieceProcessor(model_file=str(tokenizer))

    def encoded(split: str) -> list[Ids]:
        lines = model.encode([line.decode() for line in text[split].splitlines(keepends=True)])
        return ending_at_each(np.array([token for line in lines for token in line], np.uint64))

    train, test = encoded("train"), encoded("test")
    probability = np.full(len(test[0]), 1 / model.vocab_size())
    for n in range(1, ORDER + 1):
        # Below the highest order, an n-gram counts once for each token that it follows.
        counted = np.unique(train[n + 1], True)[1] if n < ORDER else np.arange(len(train[n]))
        ngrams, first, counts = np.unique(train[n][counted], True, return_counts=True)
        contexts, own = np.unique(train[n - 1][counted[first] - 1], return_inverse=True)
        rare = np.bincount(counts.clip(max=5), minlength=6) + 1e-9
        scale = rare[1] / (rare[1] + 2 * rare[2])
        by_count = [0, *(k - (k + 1) * scale * rare[k + 1] / rare[k] for k in (1, 2, 3))]
        discounts = np.array(by_count).clip(min=0)[counts.clip(max=3)]
        before = np.roll(test[n - 1], 1)
        total = look_up(contexts, np.bincount(own, counts), before)
        left = look_up(contexts, np.bincount(own, discounts), before)
        mixed = look_up(ngrams, counts - discounts, test[n]) + left * probability
        probability = np.where(total > 0, mixed / total.clip(min=1), probability)
    return float(-np.log2(probability).sum())


def headway_row(program: str, seconds: int, folder: Path, options: argparse.Namespace) -> list[str]:
    runs = []
    for seed in range(1, options.seeds + 1):
        with tempfile.TemporaryDirectory() as cache:  # empty, as a first run's is
            flags = ("--threads", options.threads, "--cache-dir", cache, "--json")
            run = json_of(
                *(program, "train", folder / "train.txt", "--valid", folder / "valid.txt", *flags),
                *("--out", folder / "model", "--overwrite", "--time", seconds, "--seed", seed),
            )
            runs.append(
                run | json_of(program, "eval", folder / "model", folder / "test.txt", *flags)
            )
    scores = [run["bits_per_byte"] for run in runs]
    times = (
        statistics.mean(run[key] for run in runs) for key in ("train_seconds", "total_seconds")
    )
    each = ", ".join(f"{score:.3f}" for score in scores)
    return [f"{statistics.mean(scores):.3f} ({each})", *(f"{time:.1f}" for time in times)]


def race_counting(options: argparse.Namespace) -> None:
    for name, text in texts(options):
        with tempfile.TemporaryDirectory() as place:
            folder, size = Path(place), len(text["test"])
            for split, contents in text.items():
                (folder / f"{split}.txt").write_bytes(contents)
            rows = []
            for seconds in BUDGETS:
                rows.append(["Headway", *headway_row(options.headway, seconds, folder, options)])
            five_gram = five_gram_bits(text, folder / "model" / "tokenizer.model")
            rows.append(["5-gram", f"{five_gram / size:.3f}", "", ""])
            rows.append(["zpaq -m5", f"{zpaq_bits(text, folder) / size:.3f}", "", ""])
            if options.earlier:
                rows.append(
                    ["Earlier", *headway_row(options.earlier, EARLIER_SECONDS, folder, options)]
                )
        print_table([name, "Bits per byte (each seed)", "Training, s", "Whole command, s"], rows)
