"""Races a training step of Headway against PyTorch's, and prints Markdown tables.

The entrants take turns, round after round, so that a change in the machine's speed hits them alike.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SHAPES = {
    "tiny": {"depth": 4, "heads": 4, "width": 128, "context": 64, "batch": 12, "vocab": 65},
    "small": {"depth": 4, "heads": 4, "width": 256, "context": 256, "batch": 8, "vocab": 4096},
    "medium": {"depth": 6, "heads": 8, "width": 512, "context": 512, "batch": 4, "vocab": 8192},
}
STEPS = {"tiny": 25, "small": 3, "medium": 1}
SETTINGS = ("depth", "heads", "width")
PRESETS = {
    "vanilla": "vanilla",
    "primer-ez": "primer-ez",
    "n-grammer, 196,608 rows": "n-grammer --set clusters=1024 --set ngram_rows=196608",
    "switch, 32 experts": "switch --set experts=32",
}

# Stops glibc from giving freed memory back to the system, which PyTorch then has to fault in again.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**32), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


@dataclass
class Entrant:
    name: str
    command: list[str]
    rounds: list[dict[str, Any]] = field(default_factory=list, init=False)

    def run(self) -> None:
        self.rounds.append(json.loads(subprocess.check_output(self.command)))

    def values(self, key: str) -> list[float]:
        return [float(result[key]) for result in self.rounds]

    def median(self, key: str) -> float:
        return statistics.median(self.values(key))


class Peer(Entrant):
    """Stays alive between rounds, and ends when its input does."""

    def __init__(self, name: str, command: list[str], environment: dict[str, str]) -> None:
        super().__init__(name, command)
        self.process = subprocess.Popen(
            command, env=os.environ | environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def run(self) -> None:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        self.rounds.append(json.loads(self.process.stdout.readline()))


def sizes_of(shape: str, options: argparse.Namespace) -> dict[str, int]:
    return SHAPES[shape] | {"steps": STEPS[shape], "threads": options.threads}


def headway(name: str, preset: list[str], shape: str, options: argparse.Namespace) -> Entrant:
    command = [options.headway, "bench", "--json", "--arch", *preset]
    for key, value in sizes_of(shape, options).items():
        command += ["--set", f"{key}={value}"] if key in SETTINGS else [f"--{key}", str(value)]
    return Entrant(name, command)


def start_peers(shape: str, options: argparse.Namespace) -> list[Peer]:
    command = [sys.executable, str(Path(__file__).with_name("torch_step.py"))]
    command += [f"--{key}={value}" for key, value in sizes_of(shape, options).items()]
    return [
        Peer("PyTorch eager", command, {}),
        Peer("PyTorch eager, tuned malloc", command, KEEP_MEMORY),
        Peer("PyTorch compiled, tuned malloc", [*command, "--compiled"], KEEP_MEMORY),
    ]


def take_turns(title: str, entrants: Sequence[Entrant], rounds: int) -> None:
    print(f"{title}: {rounds} rounds", file=sys.stderr)
    for number in range(rounds):
        for entrant in reversed(entrants) if number % 2 == 0 else entrants:
            entrant.run()


def time_ratio(above: Entrant, below: Entrant) -> str:
    """The median over the rounds, and its quartiles."""
    pairs = zip(above.values("step_seconds"), below.values("step_seconds"), strict=True)
    low, middle, high = statistics.quantiles([a / b for a, b in pairs], method="inclusive")
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"


def detail_row(shape: str, entrant: Entrant) -> str:
    return (
        f"| {shape} | {entrant.name} | {1000 * entrant.median('step_seconds'):.1f} "
        f"| {entrant.median('peak_memory_bytes') / 1e6:.0f} "
        f"| {max(entrant.values('compile_seconds')):.2f} |"
    )


def summary_row(shape: str, ours: Entrant, peers: list[Peer]) -> str:
    """Compares with whichever peer is best at each measure."""
    fastest = min(peers, key=lambda peer: peer.median("step_seconds"))
    least_memory = min(peer.median("peak_memory_bytes") for peer in peers)
    return (
        f"| {shape} | {time_ratio(fastest, ours)} "
        f"| {ours.median('peak_memory_bytes') / least_memory:.2f} | {ours.median('gflops'):.0f} |"
    )


def race_pytorch(shapes: list[str], options: argparse.Namespace) -> None:
    details = ["| Shape | Entrant | Step, ms | Peak memory, MB | Compile, s |", "|---" * 5 + "|"]
    summary = ["| Shape | Speed-up (quartiles) | Share of memory | GFLOP/s |", "|---" * 4 + "|"]
    for shape in shapes:
        ours = headway("Headway", ["gpt2"], shape, options)
        peers = start_peers(shape, options)
        entrants = [ours, *peers]
        take_turns(shape, entrants, options.rounds)
        for peer in peers:
            peer.process.communicate()
        if len({entrant.median("parameters") for entrant in entrants}) != 1:
            sys.exit(f"{shape}: the entrants' models differ in size")
        details += [detail_row(shape, entrant) for entrant in entrants]
        summary.append(summary_row(shape, ours, peers))
    print(f"{ours.rounds[0]['device']}; {peers[0].rounds[0]['device']}\n")
    print("\n".join([*details, "", *summary, ""]))


def race_presets(options: argparse.Namespace) -> None:
    entrants = [headway(name, preset.split(), "small", options) for name, preset in PRESETS.items()]
    take_turns("presets", entrants, options.rounds)
    print("| Preset | Step, as a multiple of vanilla's (quartiles) |\n|---|---|")
    for entrant in entrants[1:]:
        print(f"| {entrant.name} | {time_ratio(entrant, entrants[0])} |")


def main() -> None:
    parts = [*SHAPES, "presets"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("headway", help="the program")
    parser.add_argument("--only", action="append", choices=parts, help="repeatable [all]")
    parser.add_argument("--rounds", type=int, default=11, choices=range(2, 1000), metavar="N")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    chosen = options.only or parts
    if shapes := [shape for shape in SHAPES if shape in chosen]:
        race_pytorch(shapes, options)
    if "presets" in chosen:
        race_presets(options)


if __name__ == "__main__":
    main()
