"""nanoGPT's recipe in PyTorch, and the search for its best setting on the validation books."""

import argparse
import math
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from entrants import (
    Peer,
    Shape,
    fastest,
    json_of,
    precisions_of,
    print_table,
    script,
    start_peers,
    take_turns,
)


class Setting(NamedTuple):
    vocab: int
    width: int
    depth: int
    batch: int
    lr: float


SECONDS = 300
CONTEXT = 128
BEST = Setting(vocab=8192, width=64, depth=2, batch=8, lr=0.004)  # and where `tune` starts
GRID: dict[str, tuple[Any, ...]] = {
    "vocab": (512, 1024, 2048, 4096, 8192, 16384, 32768),
    "width": (16, 32, 64, 96, 128, 192, 256),
    "depth": (1, 2, 3, 4, 6),
    "batch": (1, 2, 4, 8, 16, 32, 64),
    "lr": (0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.032),
}


def shape_of(setting: Setting, options: argparse.Namespace) -> Shape:
    sizes = {name: value for name, value in setting._asdict().items() if name != "lr"}
    heads = math.ceil(setting.width / 32)
    return sizes | {"heads": heads, "context": CONTEXT, "threads": options.threads}


def fastest_form(options: argparse.Namespace) -> Peer:
    """Eager or compiled, in any precision that Headway might use here."""
    peers = [
        peer
        for precision in precisions_of(options.headway)
        for peer in start_peers("gpt2", shape_of(BEST, options) | {"steps": 15}, precision)
    ]
    take_turns("the baseline's fastest form", peers, 5)
    return fastest(peers)


def train(
    setting: Setting, form: Peer, split: str, seed: int, folder: Path, options: argparse.Namespace
) -> dict[str, float]:
    """On Headway's subwords, which are kept in `folder`."""
    text, subwords = options.books / "train.txt.gz", folder / str(setting.vocab)
    if not subwords.exists():
        flags = ("--vocab", setting.vocab, "--steps", 1, "--arch", "gpt2", "--json")
        json_of(options.headway, "train", text, "--out", subwords, *flags)
    return dict(
        json_of(
            *script("torch_train.py", shape_of(setting, options)),
            *(flag for flag in form.command if flag.startswith(("--precision", "--compiled"))),
            *(text, options.books / f"{split}.txt", "--tokenizer", subwords / "tokenizer.model"),
            *("--lr", setting.lr, "--seconds", SECONDS, "--seed", seed),
        )
    )


def neighbours(setting: Setting, name: str) -> list[Setting]:
    values = GRID[name]
    at = values.index(getattr(setting, name))
    return [Setting(**setting._asdict() | {name: one}) for one in values[max(at - 1, 0) : at + 2]]


def tune(options: argparse.Namespace) -> None:
    """Moves each number in turn, until the next values above and below it are both worse."""
    form = fastest_form(options)
    scores: dict[Setting, float] = {}
    with tempfile.TemporaryDirectory() as folder:

        def score(setting: Setting) -> float:
            if setting not in scores:
                run = train(setting, form, "valid", 1, Path(folder), options)
                scores[setting] = run["bits_per_byte"]
                print(setting, run, file=sys.stderr)
            return scores[setting]

        best = BEST
        for name in GRID:
            while (better := min(neighbours(best, name), key=score)) != best:
                best = better
    rows = [[*one, f"{scores[one]:.4f}"] for one in sorted(scores, key=score)]
    print_table([*Setting._fields, f"Validation bits per byte ({form.name})"], rows)
