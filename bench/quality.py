"""Time to quality: the default against nanoGPT's recipe in PyTorch, scored on the test books."""

import argparse
import itertools
import statistics
import tempfile
from pathlib import Path

from entrants import fastest, json_of, precisions_of, print_table, script, start_peers, take_turns

# The best of the settings in docs/performance.md, on the validation books.
BASELINE = {"depth": 2, "heads": 3, "width": 96, "context": 128, "batch": 8, "vocab": 8192}
BASELINE_RATE = 0.004
BASELINE_SECONDS = 300
BUDGETS = (3, 5, 8, 25)
SEEDS = (1, 2, 3)
CLOCKS = ("train_seconds", "total_seconds")


class Race:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.train, self.test = options.books / "train.txt.gz", options.books / "test.txt"
        shape = BASELINE | {"threads": options.threads}
        self.headway("--out", folder / "tokenizer", "--vocab", BASELINE["vocab"], "--steps", 1)
        peers = [
            peer
            for precision in precisions_of(options.headway)
            for peer in start_peers("gpt2", shape | {"steps": 15}, precision)
        ]
        take_turns("the baseline's fastest form", peers, 5)
        self.form = fastest(peers)
        self.baseline = [
            *script("torch_train.py", shape),
            *(flag for flag in self.form.command if flag.startswith(("--precision", "--compiled"))),
            *(self.train, self.test, "--tokenizer", folder / "tokenizer" / "tokenizer.model"),
            *("--lr", BASELINE_RATE, "--seconds", BASELINE_SECONDS),
        ]

    def headway(self, *flags: object) -> dict[str, float]:
        """With an empty cache, as a first run has."""
        with tempfile.TemporaryDirectory() as cache:
            command = (self.options.headway, "train", self.train, "--threads", self.options.threads)
            return dict(json_of(*command, "--cache-dir", cache, "--overwrite", "--json", *flags))

    def default(self, seconds: float, seed: int, peer_tokens: float) -> dict[str, float]:
        """The network alone. Its windows are cut to hold no more text than the baseline's do."""
        model = self.folder / "model"
        alone = ("--set", "counts.order=0", "--set", "counts.cache=0")
        run = self.headway("--out", model, "--time", seconds, "--seed", seed, *alone)
        scoring = (self.options.headway, "eval", model, self.test, "--json")
        context = int(BASELINE["context"] * min(json_of(*scoring)["tokens"] / peer_tokens, 1))
        return run | dict(json_of(*scoring, "--context", context))


def seconds_to_reach(target: float, runs: list[dict[str, float]], clock: str) -> float:
    """Between the two budgets around the target, by the logarithm of the time."""
    if runs[0]["bits_per_byte"] <= target:
        return runs[0][clock]
    for short, long in itertools.pairwise(runs):
        if long["bits_per_byte"] <= target:
            drop = short["bits_per_byte"] - long["bits_per_byte"]
            share = (short["bits_per_byte"] - target) / drop
            return float(short[clock] * (long[clock] / short[clock]) ** share)
    return float("inf")


def race_quality(options: argparse.Namespace) -> None:
    peers, ladders = [], []
    with tempfile.TemporaryDirectory() as folder:
        race = Race(options, Path(folder))
        for seed in SEEDS:
            peers.append(json_of(*race.baseline, "--seed", seed))
            ladders.append([race.default(each, seed, peers[-1]["tokens"]) for each in BUDGETS])

    def row(name: str, runs: list[dict[str, float]]) -> list[str]:
        def mean(key: str) -> float:
            return statistics.mean(run[key] for run in runs)

        scores = ", ".join(f"{run['bits_per_byte']:.4f}" for run in runs)
        times = [f"{mean(key):.1f}" if key in runs[0] else "" for key in CLOCKS]
        return [name, *times, f"{mean('steps'):.0f}", f"{mean('bits_per_byte'):.4f} ({scores})"]

    print_table(
        ["Entrant", "Training, s", "Whole command, s", "Steps", "Bits per byte (each seed)"],
        [row(f"nanoGPT, {race.form.name}", peers)]
        + [row("Headway", list(runs)) for runs in zip(*ladders, strict=True)],
    )
    target = statistics.mean(peer["bits_per_byte"] for peer in peers)
    for clock in CLOCKS:
        times = [seconds_to_reach(target, runs, clock) for runs in ladders]
        gain = BASELINE_SECONDS / statistics.mean(times)
        print(f"{clock} to {target:.4f}: {[round(t, 1) for t in times]}, {gain:.0f} times sooner")
    print()
