"""Headway's float32 CPU path against PyTorch in float64. Run it with ./dev parity."""

import json
import subprocess
from pathlib import Path

import oracles
import pytest
import torch
from optimizers import Adafactor, Lamb, Muon, Rowwise
from safetensors.torch import load_file

DUMP = Path(__file__).parents[2] / "build" / "release" / "parity_dump"
SWITCH = "experts=5 jitter=0 capacity=1 group=150"
NGRAMS = "ngram_rows=211 cluster_patience=0"
# Rounding can put a ReLU's input on the other side of 0, which changes a gradient by a whole term.
# Over ten steps that grows, so these get wider limits there, and smooth twins keep the tight ones.
KINKED = {"evolved-transformer", "switch", "n-grammer", "transformer-xl"}


def squared(oracle):
    return type(oracle.__name__, (oracle,), {"activate": oracles.PrimerEz.activate})


# The preset, its settings, and the oracle. Dropout and jitter are turned off.
CASES = {
    "gpt2": ("gpt2", "", oracles.Gpt2),
    "fast": ("fast", "bigram_rows=211 train.optimizer=muon", oracles.Fast),
    "fast, sampled softmax": (
        "fast",
        "bigram_rows=211 train.optimizer=muon samples=24",
        oracles.SampledFast,
    ),
    "primer-ez": ("primer-ez", "", oracles.PrimerEz),
    "primer": ("primer", "", oracles.Primer),
    "swiglu, rotary": ("swiglu", "positions=rotary", oracles.Rotary),
    "evolved-transformer": ("evolved-transformer", "", oracles.EvolvedTransformer),
    "switch": ("switch", SWITCH, oracles.Switch),
    "n-grammer": ("n-grammer", NGRAMS, oracles.NGrammer),
    "transformer-xl": (
        "transformer-xl",
        "memory=200 eval_memory=170 clamp=100 same_length=true pre_norm=false "
        "adaptive=true cut1=20 cut2=45 cut3=70 band_divisor=2",
        oracles.TransformerXl,
    ),
    "switch, squared ReLU": ("switch", f"{SWITCH} squared_relu=true", squared(oracles.Switch)),
    "n-grammer, squared ReLU": (
        "n-grammer",
        f"{NGRAMS} squared_relu=true",
        squared(oracles.NGrammer),
    ),
    "adafactor": ("primer-ez", "width=132 train.optimizer=adafactor", oracles.PrimerEz),
    "lamb": ("primer-ez", "train.optimizer=lamb", oracles.PrimerEz),
    "adagrad": ("primer-ez", "train.optimizer=adagrad", oracles.PrimerEz),
}


class Case:
    def __init__(self, name, folder):
        preset, settings, self.oracle = CASES[name]
        shape = ["width=72", f"heads={oracles.HEADS}", f"depth={oracles.DEPTH}"]
        subprocess.run([DUMP, folder, preset, *shape, *settings.split()], check=True)
        self.name = name
        self.run = json.loads((folder / "run.json").read_text())
        self.before, self.training, self.inference, self.after = (
            load_file(folder / f"{part}.safetensors")
            for part in ("before", "training", "inference", "after")
        )

    def fresh_model(self, training=True):
        weights = {name: value.double().requires_grad_() for name, value in self.before.items()}
        return self.oracle(weights, training)

    def forward(self, model, step):
        logits = model(torch.tensor(step["tokens"]).view(self.run["batch"], -1))
        targets, draws = torch.tensor(step["targets"]), torch.tensor(step["draws"]).double()
        return logits, model.loss(logits.flatten(0, 1), targets, draws)

    def second_pass(self, model):
        """The first fills the memory."""
        return [self.forward(model, step) for step in self.run["steps"][:2]][1]

    def optimizer(self, name, weight):
        kind, factor = self.run["parameters"][name]
        rate = self.run["rate"] * factor
        if kind == "adamw":
            # The factor scales the step, but not the decay. N-Grammer's norms have none.
            decay = 0.1 / factor if weight.dim() > 1 and not name.startswith("ngram") else 0
            betas = (0.9, 0.95 if issubclass(self.oracle, oracles.Fast) else 0.99)
            return torch.optim.AdamW([weight], rate, betas, 1e-8, decay)
        if kind == "rowwise":
            decay = 0.05 * self.run["rate"] if name == "head" else 0
            return Rowwise(
                weight, rate, decay, sparse=name != "head" or self.oracle is oracles.SampledFast
            )
        if kind == "muon":
            return Muon(weight, rate)
        return {"adagrad": torch.optim.Adagrad, "lamb": Lamb, "adafactor": Adafactor}[kind](
            [weight] if kind == "adagrad" else weight, rate
        )

    def learned(self, model):
        return {n: w for n, w in model.weights.items() if self.run["parameters"][n][1] > 0}

    def check(self, what, errors, limit):
        worst = max(errors, key=errors.get)
        print(f"\n{self.name}: {what}: largest relative error {errors[worst]:.1e}", end=" ")
        assert all(error < limit for error in errors.values()), worst


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    return Case(request.param, tmp_path_factory.mktemp("dump"))


def relative_error(ours, theirs):
    return ((ours.view_as(theirs) - theirs).norm() / theirs.norm()).item()


def has_gradient(name):
    """A bias on the keys moves all of a query's scores alike, so softmax cancels it."""
    return not name.endswith(".k.bias")


def test_logits(case):
    errors = {
        mode: relative_error(ours["logits@"], case.second_pass(case.fresh_model(training))[0])
        for mode, training, ours in [
            ("training", True, case.training),
            ("inference", False, case.inference),
        ]
    }
    case.check("logits", errors, 1e-5)


def test_gradients(case):
    model = case.fresh_model()
    case.second_pass(model)[1].backward()
    errors = {}
    for name, weight in case.learned(model).items():
        ours = case.training[f"gradient/{name}"]
        if has_gradient(name):
            errors[name] = relative_error(ours, weight.grad)
        else:
            assert ours.abs().max() < 1e-7
    case.check("gradients", errors, 1e-5)


def test_ten_steps(case):
    model = case.fresh_model()
    learned = case.learned(model)
    optimizers = [case.optimizer(name, weight) for name, weight in learned.items()]
    errors = {}
    for number, step in enumerate(case.run["steps"]):
        _, loss = case.forward(model, step)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(learned.values(), case.run["clip"])
        for optimizer, weight in zip(optimizers, learned.values(), strict=True):
            optimizer.token = min(case.run["clip"] / norm.item(), 1) / len(step["tokens"])
            optimizer.step()
            weight.grad = None
        model.weights.update(model.updates)
        errors[f"loss {number}"] = abs(step["loss"] / loss.item() - 1)
        errors[f"norm {number}"] = abs(step["norm"] / norm.item() - 1)
    assert len(errors) == 20
    assert any(step["norm"] > case.run["clip"] for step in case.run["steps"]), "nothing clipped"
    case.check(
        "losses and gradient norms of ten steps", errors, 5e-3 if case.name in KINKED else 1e-5
    )

    changes = {
        name: relative_error(
            case.after[name] - case.before[name], model.weights[name] - case.before[name]
        )
        for name in [*learned, *model.updates]
        if has_gradient(name)
    }
    case.check(
        "change in the weights after ten steps", changes, 5e-2 if case.name in KINKED else 1e-3
    )
