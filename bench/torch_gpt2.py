"""GPT-2 and its optimiser in PyTorch, written for speed in the way nanoGPT is: one product for
queries, keys and values, fused attention and fused AdamW."""

import argparse
import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width: int, heads: int, biased: bool) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width, bias=biased)
        self.qkv = nn.Linear(width, 3 * width, biased)
        self.out = nn.Linear(width, width, biased)
        self.feed_forward_norm = nn.LayerNorm(width, bias=biased)
        self.up = nn.Linear(width, 4 * width, biased)
        self.down = nn.Linear(4 * width, width, biased)

    def forward(self, x: Tensor) -> Tensor:
        projected = self.qkv(self.attention_norm(x)).chunk(3, dim=-1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in projected)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        # The erf form of GELU, because PyTorch's is faster than its tanh form.
        return x + self.down(functional.gelu(self.up(self.feed_forward_norm(x))))


class Gpt2(nn.Module):
    """Gives the mean loss of the targets that are not -1."""

    def __init__(self, shape: argparse.Namespace, biased: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(shape.vocab, shape.width)
        self.positions = nn.Parameter(torch.empty(shape.context, shape.width))
        self.blocks = nn.Sequential(
            *(Block(shape.width, shape.heads, biased) for _ in range(shape.depth))
        )
        self.norm = nn.LayerNorm(shape.width, bias=biased)
        for name, weight in self.named_parameters():
            to_residual = name.endswith(("out.weight", "down.weight"))
            if weight.dim() > 1:
                nn.init.normal_(weight, std=0.02 / math.sqrt(2 * shape.depth if to_residual else 1))

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        x = self.norm(self.blocks(self.embedding(tokens) + self.positions))
        logits = functional.linear(x, self.embedding.weight)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1)


class Trainer:
    """AdamW with clipping, and no decay on gains and biases."""

    def __init__(self, shape: argparse.Namespace, model: nn.Module) -> None:
        device, mode = getattr(shape, "device", "cpu"), getattr(shape, "mode", None)
        self.model = model.to(device)
        self.forward = torch.compile(self.model, mode=mode) if shape.compiled else self.model
        self.autocast = torch.autocast(device, torch.bfloat16, shape.precision == "bfloat16")
        self.weights = list(self.model.parameters())
        groups = [
            {"params": [each for each in self.weights if each.dim() > 1], "weight_decay": 0.1},
            {"params": [each for each in self.weights if each.dim() == 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

    def step(self, tokens: Tensor, targets: Tensor, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        with self.autocast:
            loss = self.forward(tokens, targets)
        loss.backward()
        nn.utils.clip_grad_norm_(self.weights, 1.0, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
