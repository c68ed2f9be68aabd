"""The automatic choice against its neighbours, on parts of the books, by the validation text."""

import argparse
import gzip
import sys
import tempfile
from pathlib import Path
from typing import Any

from entrants import json_of, print_table

SIZES = {"50 KB": 50_000, "1 MB": 1_000_000, "49 MB": None}
QUICK_SECONDS = 25  # a run no longer than this gets more neighbours


def excerpt(text: bytes, size: int | None) -> bytes:
    """Whole lines from all over the text."""
    lines = text.splitlines(keepends=True)
    return b"".join(lines[:: len(text) // size]) if size else text


def neighbours(plan: dict[str, Any], quick: bool) -> list[str]:
    width, depth = (int(plan["settings"][name]) for name in ("width", "depth"))
    flags = [f"--set width={width + 32}", f"--set width={width - 32}"]
    if quick:
        flags += [f"--set depth={depth + 1}"]
        flags += [f"--vocab {plan['vocab'] * 2}", f"--vocab {plan['vocab'] * 2 // 3}"]
        flags += [f"--lr {plan['training']['lr'] * factor:.2g}" for factor in (0.5, 2)]
    if quick and plan["training"]["epochs"]:
        flags += [f"--epochs {plan['training']['epochs'] * factor:g}" for factor in (0.5, 2)]
    return flags


def check_sizing(seconds: int, options: argparse.Namespace) -> None:
    text = gzip.decompress((options.books / "train.txt.gz").read_bytes())
    heads = ["Text", "Budget, s", "Used, s", "Automatic", "Behind the best", "Neighbours"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "text.txt"
        train = [options.headway, "train", path, "--valid", options.books / "valid.txt", "--json"]
        train += ["--out", Path(folder) / "model", "--overwrite", "--threads", options.threads]
        rows = []
        for name, size in SIZES.items():
            path.write_bytes(excerpt(text, size))
            command = [*train, "--time", seconds]
            plan = json_of(*command, "--dry-run")
            run = json_of(*command)
            scores = {
                flags: json_of(*command, *flags.split())["valid_bits_per_byte"]
                for flags in neighbours(plan, run["train_seconds"] < QUICK_SECONDS)
            }
            ours = run["valid_bits_per_byte"]
            rows.append(
                [name, seconds, f"{run['train_seconds']:.0f}", f"{ours:.4f}"]
                + [f"{ours / min(ours, *scores.values()) - 1:.1%}"]
                + ["; ".join(f"{flags}: {score:.4f}" for flags, score in scores.items())]
            )
            print(rows[-1], file=sys.stderr)
    print_table(heads, rows)
