"""Time to quality: the default against nanoGPT's recipe in PyTorch, scored on the test books."""

import argparse
import itertools
import statistics
import tempfile
from pathlib import Path

import baseline
from entrants import json_of, print_table

BUDGETS = (2, 3, 5, 8)
SEEDS = (1, 2, 3)
CLOCKS = ("train_seconds", "total_seconds")


def network_alone(
    seconds: float, seed: int, peer_tokens: float, options: argparse.Namespace
) -> dict[str, float]:
    """With an empty cache. Its windows are cut to hold no more text than the baseline's do."""
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model"
        flags = ("--threads", options.threads, "--cache-dir", Path(folder) / "cache", "--json")
        run = json_of(
            *(options.headway, "train", options.books / "train.txt.gz", "--out", model, *flags),
            *("--time", seconds, "--seed", seed, "--set=counts.order=0", "--set=counts.cache=0"),
        )
        scoring = (options.headway, "eval", model, options.books / "test.txt", *flags)
        context = int(baseline.CONTEXT * min(json_of(*scoring)["tokens"] / peer_tokens, 1))
        return dict(run | json_of(*scoring, "--context", context))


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
    form = baseline.fastest_form(options)
    with tempfile.TemporaryDirectory() as folder:
        for seed in SEEDS:
            peer = baseline.train(baseline.BEST, form, "test", seed, Path(folder), options)
            peers.append(peer)
            ladders.append([network_alone(each, seed, peer["tokens"], options) for each in BUDGETS])

    def row(name: str, runs: list[dict[str, float]]) -> list[str]:
        def mean(key: str) -> float:
            return statistics.mean(run[key] for run in runs)

        scores = ", ".join(f"{run['bits_per_byte']:.4f}" for run in runs)
        times = [f"{mean(key):.1f}" if key in runs[0] else "" for key in CLOCKS]
        return [name, *times, f"{mean('steps'):.0f}", f"{mean('bits_per_byte'):.4f} ({scores})"]

    print_table(
        ["Entrant", "Training, s", "Whole command, s", "Steps", "Bits per byte (each seed)"],
        [row(f"nanoGPT, {form.name}", peers)]
        + [row("Headway", list(runs)) for runs in zip(*ladders, strict=True)],
    )
    target = statistics.mean(peer["bits_per_byte"] for peer in peers)
    for clock in CLOCKS:
        times = [seconds_to_reach(target, runs, clock) for runs in ladders]
        gain = baseline.SECONDS / statistics.mean(times)
        print(f"{clock} to {target:.4f}: {[round(t, 1) for t in times]}, {gain:.0f} times sooner")
    print()
