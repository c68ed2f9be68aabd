"""The presets in PyTorch, written from the papers' formulas and not from the preset files.

Each takes weights by name and tokens [batch, time]. It returns the logits and the loss function's
extra term.
"""

import math

import torch
from torch.nn import functional


def dense(weights, name, x):
    y = x @ weights[f"{name}.weight"]
    return y + weights[f"{name}.bias"] if f"{name}.bias" in weights else y


def norm(weights, name, x, epsilon):
    gain, bias = weights[f"{name}.gain"], weights[f"{name}.bias"]
    return functional.layer_norm(x, gain.shape, gain, bias, epsilon)


def attend(q, k, v, heads, **options):
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    return functional.scaled_dot_product_attention(q, k, v, **options).transpose(1, 2).flatten(2)


def gpt2(weights, tokens, heads, depth):
    x = weights["embedding"][tokens] + weights["positions"]
    for pair in range(depth):
        block = f"blocks.{2 * pair}"
        normed = norm(weights, block, x, 1e-5)
        q, k, v = (dense(weights, f"{block}.{part}", normed) for part in "qkv")
        x = x + dense(weights, f"{block}.out", attend(q, k, v, heads, is_causal=True))
        block = f"blocks.{2 * pair + 1}"
        inner = dense(weights, f"{block}.up", norm(weights, block, x, 1e-5))
        x = x + dense(weights, f"{block}.down", functional.gelu(inner, approximate="tanh"))
    return norm(weights, "final", x, 1e-5) @ weights["embedding"].T, 0


def t5_bucket(distance):
    if distance < 16:
        return max(distance, 0)
    return min(31, 16 + math.floor(16 * math.log(distance / 16) / math.log(128 / 16)))


def causal_convolution(weights, name, x):
    taps = torch.stack([weights[f"{name}.tap{age}"] for age in (2, 1, 0)], dim=-1)
    padded = functional.pad(x.transpose(1, 2), (2, 0))
    return functional.conv1d(padded, taps[:, None, :], groups=len(taps)).transpose(1, 2)


def primer_ez(weights, tokens, heads, depth):
    steps = range(tokens.shape[1])
    buckets = torch.tensor([[t5_bucket(t - s) for s in steps] for t in steps])
    future = torch.ones_like(buckets, dtype=torch.bool).triu(1)
    bias = weights["position_table"][:, buckets].masked_fill(future, -math.inf)

    x = weights["embedding"][tokens]
    for pair in range(depth):
        block = f"blocks.{2 * pair}"
        normed = norm(weights, block, x, 1e-6)
        q, k, v = (
            causal_convolution(weights, name, dense(weights, name, normed))
            for name in (f"{block}.{part}" for part in "qkv")
        )
        x = x + dense(weights, f"{block}.out", attend(q, k, v, heads, attn_mask=bias, scale=1))
        block = f"blocks.{2 * pair + 1}"
        inner = dense(weights, f"{block}.up", norm(weights, block, x, 1e-6))
        x = x + dense(weights, f"{block}.down", functional.relu(inner) ** 2)
    logits = norm(weights, "final", x, 1e-6) / math.sqrt(x.shape[-1]) @ weights["embedding"].T
    return logits, 1e-4 * (logits.logsumexp(-1) ** 2).mean()
