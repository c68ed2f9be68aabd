"""The preset `fast` and its optimisers in PyTorch, without dropout, for timing a step.

It takes every short cut that Headway does. The tables' rows are gathered outside autograd and only
they are updated, and the softmax is sampled. The blocks have AdamW, as they do below width 128.
"""

import argparse
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

TAPS = 3
SAMPLES = 512


class ConvolvedNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.taps = nn.Parameter(torch.full((TAPS, width), 0.5 / TAPS))

    def forward(self, x: Tensor) -> Tensor:
        padded = functional.pad(functional.rms_norm(x, x.shape[-1:], eps=1e-6), (0, 0, TAPS - 1, 0))
        return sum(padded[:, age : age + x.shape[1]] * self.taps[age] for age in range(TAPS))


class Block(nn.Module):
    def __init__(self, shape: argparse.Namespace) -> None:
        super().__init__()
        self.heads = shape.heads
        self.attention_norm = ConvolvedNorm(shape.width)
        self.qkv = nn.Parameter(torch.randn(3, shape.width, shape.width) / math.sqrt(shape.width))
        self.out = nn.Linear(shape.width, shape.width, bias=False)
        self.feed_forward_norm = ConvolvedNorm(shape.width)
        self.up = nn.Linear(shape.width, shape.hidden, bias=False)
        self.down = nn.Linear(shape.hidden, shape.width, bias=False)

    def forward(self, x: Tensor, recency: Tensor) -> Tensor:
        projected = functional.linear(self.attention_norm(x), self.qkv.flatten(0, 1))
        q, k, v = projected.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, attn_mask=recency)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.relu(self.up(self.feed_forward_norm(x))).square())


class Body(nn.Module):
    """From the tables' rows to the sampled loss."""

    def __init__(self, shape: argparse.Namespace) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.depth))
        keys = torch.arange(shape.context)
        slopes = 0.5 * 16 ** (-torch.arange(shape.heads) / shape.heads)
        bias = slopes[None, :, None, None] * (keys - keys[:, None])
        self.recency = bias.masked_fill(keys > keys[:, None], -math.inf)

    def forward(self, rows: list[Tensor], offsets: Tensor, bands: Tensor) -> Tensor:
        x = rows[0] + rows[1]
        for block in self.blocks:
            x = block(x, self.recency)
        x = functional.rms_norm(x, x.shape[-1:], eps=1e-6).flatten(0, 1)
        others = functional.linear(x, rows[2][:SAMPLES], offsets[:SAMPLES])
        own = (x * rows[2][SAMPLES:]).sum(-1) + offsets[SAMPLES:]
        logits = others.scatter_(1, bands[:, None], own[:, None].to(others.dtype))
        return functional.cross_entropy(logits, bands)


class Table:
    """Under row-wise Adagrad."""

    def __init__(self, rows: int, width: int) -> None:
        self.weight = torch.randn(rows, width) * 0.2
        self.squares = torch.zeros(rows)

    def update(self, ids: Tensor, gradient: Tensor, rate: float) -> None:
        rows, places = ids.flatten().unique(return_inverse=True)
        gradient = gradient.flatten(0, -2)
        sums = gradient.new_zeros(len(rows), gradient.shape[1]).index_add_(0, places, gradient)
        squares = self.squares[rows] * 0.95 + sums.square().mean(-1)
        self.squares[rows] = squares
        self.weight.index_add_(0, rows, sums * (-rate / (squares.sqrt() + 1e-4))[:, None])


class Trainer:
    def __init__(self, shape: argparse.Namespace) -> None:
        self.body = Body(shape)
        self.forward = torch.compile(self.body) if shape.compiled else self.body
        self.autocast = torch.autocast("cpu", enabled=shape.precision == "bfloat16")
        sizes = (shape.vocab, shape.bigram_rows, shape.vocab)
        self.tables = [Table(rows, shape.width) for rows in sizes]
        self.weights = [*self.body.parameters(), *(table.weight for table in self.tables)]

        self.adamw = torch.optim.AdamW(
            self.body.parameters(), betas=(0.9, 0.95), weight_decay=0.05, fused=True
        )

        single = float(SAMPLES)
        for _ in range(4):
            single = SAMPLES / (1 + math.log(shape.vocab / single))
        count = math.ceil(single)
        grown = torch.logspace(math.log10(count), math.log10(shape.vocab), SAMPLES - count + 1)
        self.starts = torch.cat([torch.arange(count), grown.round().long()])
        self.sizes = self.starts.diff()
        self.band_of = torch.repeat_interleave(self.sizes)
        self.offsets = self.sizes[self.band_of].log() - (torch.arange(shape.vocab) + 3).log()

    def step(self, tokens: Tensor, targets: Tensor, rate: float) -> None:
        drawn = self.starts[:-1] + (torch.rand(SAMPLES) * self.sizes).long()
        pairs = (tokens + functional.pad(tokens, (1, -1)) * 81007) % len(self.tables[1].weight)
        ids = [tokens, pairs, torch.cat([drawn, targets.flatten()])]
        rows = [
            functional.embedding(each, table.weight).requires_grad_()
            for table, each in zip(self.tables, ids, strict=True)
        ]
        with self.autocast:
            loss = self.forward(rows, self.offsets[ids[2]], self.band_of[targets.flatten()])
        loss.backward()
        nn.utils.clip_grad_norm_([*self.body.parameters(), *rows], 1.0, foreach=True)
        with torch.no_grad():
            for table, each, used in zip(self.tables, ids, rows, strict=True):
                table.update(each, used.grad, rate)
        self.adamw.step()
        self.body.zero_grad()
