"""The preset `primer-ez` in PyTorch, with one product and one convolution for queries, keys and
values, and fused attention."""

import argparse
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

TAPS = 3


def distance_buckets(context: int) -> Tensor:
    distance = (torch.arange(context)[:, None] - torch.arange(context)).clamp(min=0)
    far = 16 + (16 * (distance.clamp(min=16) / 16).log() / math.log(128 / 16)).long()
    return torch.where(distance < 16, distance, far.clamp(max=31))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.taps = nn.Parameter(torch.full((TAPS, 3 * width), 1 / TAPS))
        self.out = nn.Linear(width, width, bias=False)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        # Shifted products, which the compiler fuses; conv1d would need two transposes.
        padded = functional.pad(self.qkv(self.attention_norm(x)), (0, 0, TAPS - 1, 0))
        taps, length = self.taps.to(padded.dtype), x.shape[1]
        convolved = padded[:, :length] * taps[0]
        for tap in range(1, TAPS):
            convolved = convolved + padded[:, tap : tap + length] * taps[tap]
        projected = convolved.chunk(3, dim=-1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in projected)
        mixed = functional.scaled_dot_product_attention(q, k, v, bias)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        up = self.up(self.feed_forward_norm(x)).relu()
        return x + self.down(up * up)


class PrimerEz(nn.Module):
    def __init__(self, shape: argparse.Namespace) -> None:
        super().__init__()
        self.embedding = nn.Embedding(shape.vocab, shape.width)
        self.position_table = nn.Parameter(torch.zeros(shape.heads, 32))
        self.blocks = nn.ModuleList(Block(shape.width, shape.heads) for _ in range(shape.depth))
        self.norm = nn.LayerNorm(shape.width)
        self.register_buffer("buckets", distance_buckets(shape.context))
        self.register_buffer("future", torch.full((shape.context,) * 2, -math.inf).triu(1))

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        x = self.embedding(tokens)
        bias = (self.position_table[:, self.buckets] + self.future)[None]
        for block in self.blocks:
            x = block(x, bias)
        logits = functional.linear(self.norm(x) * x.shape[-1] ** -0.5, self.embedding.weight)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
