"""Headway's float32 CPU path against PyTorch in float64. Run it with ./dev parity."""

import json
import subprocess
from pathlib import Path

import pytest
import torch
from oracles import gpt2, primer_ez
from safetensors.torch import load_file
from torch.nn import functional

DUMP = Path(__file__).parents[2] / "build" / "release" / "parity_dump"
WIDTH, HEADS, DEPTH = 72, 3, 2

# The oracle, and each parameter's factor on the learning rate.
PRESETS = {
    "gpt2": (gpt2, {}),
    "primer-ez": (primer_ez, dict.fromkeys(("embedding", "position_table"), WIDTH / 4)),
}


class Case:
    def __init__(self, preset, folder):
        settings = [f"width={WIDTH}", f"heads={HEADS}", f"depth={DEPTH}"]
        subprocess.run([DUMP, folder, preset, *settings], check=True)
        self.preset = preset
        self.oracle, self.rates = PRESETS[preset]
        self.run = json.loads((folder / "run.json").read_text())
        self.before, self.first_pass, self.after = (
            load_file(folder / f"{name}.safetensors") for name in ("before", "pass", "after")
        )

    def fresh_weights(self):
        return {name: value.double().requires_grad_() for name, value in self.before.items()}

    def forward(self, weights, step):
        tokens = torch.tensor(step["tokens"]).view(self.run["batch"], -1)
        logits, extra = self.oracle(weights, tokens, HEADS, DEPTH)
        loss = functional.cross_entropy(logits.flatten(0, 1), torch.tensor(step["targets"]))
        return logits, loss + extra

    def check(self, what, errors, limit):
        worst = max(errors, key=errors.get)
        print(f"\n{self.preset}: {what}: largest relative error {errors[worst]:.1e}", end=" ")
        assert all(error < limit for error in errors.values()), worst


@pytest.fixture(scope="module", params=PRESETS)
def case(request, tmp_path_factory):
    return Case(request.param, tmp_path_factory.mktemp(request.param))


def relative_error(ours, theirs):
    return ((ours.view_as(theirs) - theirs).norm() / theirs.norm()).item()


def has_gradient(name):
    """A bias on the keys moves all of a query's scores alike, so softmax cancels it."""
    return not name.endswith(".k.bias")


def test_logits(case):
    logits, _ = case.forward(case.fresh_weights(), case.run["steps"][0])
    case.check("logits", {"logits": relative_error(case.first_pass["logits@"], logits)}, 1e-5)


def test_gradients(case):
    weights = case.fresh_weights()
    case.forward(weights, case.run["steps"][0])[1].backward()
    errors = {}
    for name, weight in weights.items():
        ours = case.first_pass[f"gradient/{name}"]
        if has_gradient(name):
            errors[name] = relative_error(ours, weight.grad)
        else:
            assert ours.abs().max() < 1e-7
    case.check("gradients", errors, 1e-5)


def test_ten_adamw_steps(case):
    weights = case.fresh_weights()
    groups = []
    for name, weight in weights.items():
        factor = case.rates.get(name, 1)  # it scales the step, but not the decay
        decay = 0.1 / factor if weight.dim() > 1 else 0
        groups.append({"params": [weight], "lr": case.run["rate"] * factor, "weight_decay": decay})
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), eps=1e-8)

    errors = {}
    for number, step in enumerate(case.run["steps"]):
        optimizer.zero_grad()
        _, loss = case.forward(weights, step)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimizer.step()
        errors[f"loss {number}"] = abs(step["loss"] / loss.item() - 1)
        errors[f"norm {number}"] = abs(step["norm"] / norm.item() - 1)
    assert len(errors) == 20
    assert any(step["norm"] > 1 for step in case.run["steps"]), "clipping never took effect"
    case.check("losses and gradient norms of ten steps", errors, 1e-5)

    changes = {
        name: relative_error(case.after[name] - case.before[name], weight - case.before[name])
        for name, weight in weights.items()
        if has_gradient(name)
    }
    case.check("change in the weights after ten steps", changes, 1e-3)
