"""The preset `fast` and its optimisers in PyTorch, without dropout, for timing a step.

It takes every short cut that Headway does. The tables' rows are gathered outside autograd and only
they are updated, the softmax is sampled, and Muon treats matrices of one shape as a batch.
"""

import argparse
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

TAPS = 3
SAMPLES = 512
MUON_ITERATIONS = 3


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


def orthogonalise(x: Tensor) -> Tensor:
    if x.shape[-2] > x.shape[-1]:
        return orthogonalise(x.mT).mT
    x = x / (x.norm(dim=(-2, -1), keepdim=True) + 1e-20)
    for _ in range(MUON_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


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
        self.orthogonalise = torch.compile(orthogonalise) if shape.compiled else orthogonalise
        self.autocast = torch.autocast("cpu", enabled=shape.precision == "bfloat16")
        sizes = (shape.vocab, shape.bigram_rows, shape.vocab)
        self.tables = [Table(rows, shape.width) for rows in sizes]
        self.weights = [*self.body.parameters(), *(table.weight for table in self.tables)]

        named = dict(self.body.named_parameters())
        taps = [named.pop(name) for name in list(named) if name.endswith("taps")]
        self.adamw = torch.optim.AdamW(taps, betas=(0.9, 0.95), weight_decay=0, fused=True)
        self.matrices: dict[torch.Size, list[Tensor]] = {}
        for weight in named.values():
            self.matrices.setdefault(weight.shape[-2:], []).append(weight)
        self.momenta: dict[torch.Size, Tensor] = {}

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
        with torch.no_grad():
            for table, each, used in zip(self.tables, ids, rows, strict=True):
                table.update(each, used.grad, rate)
            self.update_matrices(rate)
        self.adamw.step()
        self.body.zero_grad()

    def update_matrices(self, rate: float) -> None:
        for shape, weights in self.matrices.items():
            gradient = torch.cat([weight.grad.view(-1, *shape) for weight in weights])
            momentum = self.momenta.setdefault(shape, gradient).lerp_(gradient, 0.1)
            with self.autocast:
                directions = self.orthogonalise(gradient.lerp(momentum, 0.9))
            parts = directions.split([weight.numel() // shape.numel() for weight in weights])
            for weight, direction in zip(weights, parts, strict=True):
                weight.mul_(1 - 0.05 * rate).sub_(direction.reshape(weight.shape), alpha=rate)
