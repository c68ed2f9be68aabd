"""The `transformer` preset against PyTorch's own layers in float64, with padding on both sides."""

import json
import subprocess

import pytest
import torch
from safetensors.torch import load_file
from test_parity import DUMP, relative_error
from torch import nn
from torch.nn import functional

WIDTH, HEADS, DEPTH, HIDDEN, SMOOTHING = 72, 3, 2, 100, 0.1


def layer_weights(weights, stack, number):
    """Our blocks' weights, under the names that one of PyTorch's layers has for them."""
    attentions = ["self_attn"] if stack == "encoder" else ["self_attn", "multihead_attn"]
    blocks = [f"{stack}.{(len(attentions) + 1) * number + i}" for i in range(len(attentions) + 1)]
    named = {}
    for name, block in zip(attentions, blocks, strict=False):
        named[f"{name}.in_proj_weight"] = torch.cat(
            [weights[f"{block}.{part}.weight"].T for part in "qkv"]
        )
        named[f"{name}.in_proj_bias"] = torch.zeros(3 * WIDTH).double()
        named[f"{name}.out_proj.weight"] = weights[f"{block}.out.weight"].T
        named[f"{name}.out_proj.bias"] = torch.zeros(WIDTH).double()
    for name, part in [("linear1", "up"), ("linear2", "down")]:
        named[f"{name}.weight"] = weights[f"{blocks[-1]}.{part}.weight"].T
        named[f"{name}.bias"] = weights[f"{blocks[-1]}.{part}.bias"]
    for i, block in enumerate(blocks, 1):
        named[f"norm{i}.weight"] = weights[f"{block}.gain"]
        named[f"norm{i}.bias"] = weights[f"{block}.bias"]
    return named


def embed(weights, ids):
    """The paper interleaves sines and cosines; here the sines come first."""
    rates = 10000 ** (-torch.arange(0, WIDTH, 2).double() / WIDTH)
    angles = torch.arange(ids.shape[1])[:, None] * rates
    return weights["embedding"][ids] * WIDTH**0.5 + torch.cat([angles.sin(), angles.cos()], -1)


def logits_of(weights, batch, pre_norm):
    padding = torch.arange(batch["source"].shape[1]) >= batch["lengths"]
    future = torch.ones(batch["tokens"].shape[1], batch["tokens"].shape[1]).triu(1).bool()

    def run(stack, kind, last, x, *inputs, **masks):
        layer = kind(WIDTH, HEADS, HIDDEN, 0, "relu", 1e-6, batch_first=True, norm_first=pre_norm)
        for number in range(DEPTH):
            named = layer_weights(weights, stack, number)
            x = torch.func.functional_call(layer, named, (x, *inputs), masks, strict=True)
        if not pre_norm:
            return x
        return functional.layer_norm(
            x, [WIDTH], weights[f"{last}.gain"], weights[f"{last}.bias"], 1e-6
        )

    source, tokens = embed(weights, batch["source"]), embed(weights, batch["tokens"])
    memory = run(
        "encoder", nn.TransformerEncoderLayer, "encoded", source, src_key_padding_mask=padding
    )
    masks = {"tgt_mask": future, "memory_key_padding_mask": padding}
    final = run("decoder", nn.TransformerDecoderLayer, "final", tokens, memory, **masks)
    return final @ weights["embedding"].T


@pytest.mark.parametrize("pre_norm", [False, True])
def test_logits_and_gradients(tmp_path, pre_norm):
    settings = {"width": WIDTH, "heads": HEADS, "depth": DEPTH, "hidden": HIDDEN, "dropout": 0}
    settings |= {"smoothing": SMOOTHING, "pre_norm": int(pre_norm)}
    arguments = [f"{name}={value}" for name, value in settings.items()]
    subprocess.run([DUMP, tmp_path, "transformer", *arguments], check=True)
    stored = json.loads((tmp_path / "batch.json").read_text())
    batch = {
        name: torch.tensor(ids).view(len(stored["lengths"]), -1) for name, ids in stored.items()
    }
    before = load_file(tmp_path / "before.safetensors")
    weights = {name: value.double().requires_grad_() for name, value in before.items()}
    ours = load_file(tmp_path / "training.safetensors")

    logits = logits_of(weights, batch, pre_norm)
    scored = batch["targets"] >= 0
    assert not scored.all()
    vocab = logits.shape[-1]
    wanted = torch.full_like(logits[scored], SMOOTHING / (vocab - 1))
    wanted.scatter_(1, batch["targets"][scored][:, None], 1 - SMOOTHING)
    (functional.cross_entropy(logits[scored], wanted, reduction="sum") / scored.numel()).backward()

    forward = relative_error(ours["logits@"], logits)
    backward = max(relative_error(ours[f"gradient/{n}"], w.grad) for n, w in weights.items())
    print(f"\ntransformer: logits {forward:.1e}, gradients {backward:.1e}", end=" ")
    assert forward < 1e-5
    assert backward < 1e-5
