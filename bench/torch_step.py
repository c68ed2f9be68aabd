"""Times PyTorch's training step for the `gpt2` preset, and prints the result as JSON.

The model is written for speed, in the way nanoGPT's is: one product for queries, keys and values,
fused attention and fused AdamW. Each variant runs in a process of its own, to measure its memory.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

WARMUP_STEPS = 3


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        projected = self.qkv(self.attention_norm(x)).chunk(3, dim=-1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in projected)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        # The erf form of GELU, because PyTorch's is faster than its tanh form.
        return x + self.down(functional.gelu(self.up(self.feed_forward_norm(x))))


class Model(nn.Module):
    def __init__(self, shape: argparse.Namespace) -> None:
        super().__init__()
        self.embedding = nn.Embedding(shape.vocab, shape.width)
        self.positions = nn.Parameter(torch.empty(shape.context, shape.width))
        self.blocks = nn.Sequential(*(Block(shape.width, shape.heads) for _ in range(shape.depth)))
        self.norm = nn.LayerNorm(shape.width)
        for weight in self.parameters():
            if weight.dim() > 1:
                nn.init.normal_(weight, std=0.02)

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        x = self.norm(self.blocks(self.embedding(tokens) + self.positions))
        logits = functional.linear(x, self.embedding.weight)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def peak_memory() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("depth", "heads", "width", "context", "batch", "vocab", "steps", "threads"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--compiled", action="store_true")
    options = parser.parse_args()

    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads)
    model = Model(options)
    weights = list(model.parameters())
    groups = [
        {"params": [weight for weight in weights if weight.dim() > 1], "weight_decay": 0.1},
        {"params": [weight for weight in weights if weight.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=1e-3, betas=(0.9, 0.99), fused=True)
    forward = torch.compile(model) if options.compiled else model

    def timed_step() -> float:
        start = time.perf_counter()
        tokens, targets = torch.randint(options.vocab, (2, options.batch, options.context))
        forward(tokens, targets).backward()
        nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    # One round for each line of input, so that rounds can alternate with no compiling between.
    warmup: list[float] = []
    for _ in sys.stdin:
        warmup = warmup or [timed_step() for _ in range(WARMUP_STEPS)]
        step_seconds = statistics.median(timed_step() for _ in range(options.steps))
        result = {
            "step_seconds": step_seconds,
            "compile_seconds": max(warmup[0] - step_seconds, 0),
            "peak_memory_bytes": peak_memory(),
            "parameters": sum(weight.numel() for weight in weights),
            "device": f"PyTorch {torch.__version__}",
        }
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
