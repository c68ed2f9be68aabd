"""Trains nanoGPT's recipe in PyTorch, scores it, and prints the result as JSON.

It has no biases, warms up over 2% of the budget, and then follows a cosine to a tenth of the rate.
Compiling is outside its clock. Text is scored as `headway eval` scores it: every token once, in
windows that do not overlap.
"""

import argparse
import gzip
import json
import math
import time
from pathlib import Path

import sentencepiece
import torch
import torch_gpt2
from torch import Tensor

WARMUP_SHARE = 0.02


def encode(tokenizer: Path, path: Path) -> tuple[Tensor, int]:
    """A newline, then the file's tokens; and its length in bytes. They are kept for next time."""
    kept = tokenizer.with_name(f"{path.name}.pt")
    if not kept.exists():
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        subwords = sentencepiece.SentencePieceProcessor(model_file=str(tokenizer))
        lines = subwords.encode(["\n", *text.decode().splitlines(keepends=True)])
        torch.save((torch.tensor([token for line in lines for token in line]), len(text)), kept)
    tokens, length = torch.load(kept)
    return tokens, length


def rate_at(done: float, peak: float) -> float:
    if done < WARMUP_SHARE:
        return peak * done / WARMUP_SHARE
    return peak * (0.55 + 0.45 * math.cos(math.pi * (done - WARMUP_SHARE) / (1 - WARMUP_SHARE)))


def train(
    trainer: torch_gpt2.Trainer, text: Tensor, options: argparse.Namespace
) -> dict[str, float]:
    def step(rate: float) -> None:
        starts = torch.randint(len(text) - options.context, (options.batch, 1))
        places = starts + torch.arange(options.context)
        trainer.step(text[places], text[places + 1], rate)

    step(0)
    start = time.perf_counter()
    steps = 0
    done = 0.0
    while done < 1:
        step(rate_at(done, options.lr))
        steps += 1
        seconds = time.perf_counter() - start
        done = steps / options.steps if options.steps else seconds / options.seconds
    return {"steps": steps, "train_seconds": seconds}


def score(model: torch_gpt2.Gpt2, text: Tensor, length: int, context: int) -> dict[str, float]:
    padding = (0, -(len(text) - 1) % context)
    tokens = torch.nn.functional.pad(text[:-1], padding).view(-1, context)
    targets = torch.nn.functional.pad(text[1:], padding, value=-1).view(-1, context)
    with torch.no_grad():
        nats = sum(
            float(model(x, y) * (y >= 0).sum())
            for x, y in zip(tokens.split(16), targets.split(16), strict=True)
        )
    return {"bits_per_byte": nats / math.log(2) / length, "tokens": len(text) - 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("scored", type=Path)
    parser.add_argument("--tokenizer", type=Path, required=True, help="a SentencePiece model")
    for name in ("depth", "heads", "width", "context", "batch", "vocab", "threads", "seed"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    budget = parser.add_mutually_exclusive_group(required=True)
    budget.add_argument("--seconds", type=float)
    budget.add_argument("--steps", type=int)
    parser.add_argument("--compiled", action="store_true")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    options = parser.parse_args()

    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads)
    torch.manual_seed(options.seed)
    trainer = torch_gpt2.Trainer(options, torch_gpt2.Gpt2(options, biased=False))
    result = train(trainer, encode(options.tokenizer, options.text)[0], options)
    scored = score(trainer.model, *encode(options.tokenizer, options.scored), options.context)
    print(json.dumps(result | scored))


if __name__ == "__main__":
    main()
