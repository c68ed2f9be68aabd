"""Races a training step of Headway against PyTorch's, and prints Markdown tables.

The entrants take turns, round after round, so that a change in the machine's speed hits them alike.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SHAPES = {
    "tiny": {"depth": 4, "heads": 4, "width": 128, "context": 64, "batch": 12, "vocab": 65},
    "small": {"depth": 4, "heads": 4, "width": 256, "context": 256, "batch": 8, "vocab": 4096},
    "medium": {"depth": 6, "heads": 8, "width": 512, "context": 512, "batch": 4, "vocab": 8192},
}
STEPS = {"tiny": 100, "small": 10, "medium": 3}
SETTINGS = ("depth", "heads", "width")

# Stops glibc from giving freed memory back to the system, which PyTorch then has to fault in again.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**32), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


@dataclass
class Entrant:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    rounds: list[dict[str, Any]] = field(default_factory=list)

    def run(self) -> None:
        environment = os.environ | self.environment
        output = subprocess.run(self.command, env=environment, stdout=subprocess.PIPE, check=True)
        self.rounds.append(json.loads(output.stdout))

    def values(self, key: str) -> list[float]:
        return [float(result[key]) for result in self.rounds]

    def median(self, key: str) -> float:
        return statistics.median(self.values(key))


def entrants_for(shape: str, headway: str, threads: int) -> list[Entrant]:
    sizes = SHAPES[shape] | {"steps": STEPS[shape], "threads": threads}
    ours = [headway, "bench", "--json", "--arch", "gpt2"]
    peer = [sys.executable, str(Path(__file__).with_name("torch_step.py"))]
    for name, value in sizes.items():
        ours += ["--set", f"{name}={value}"] if name in SETTINGS else [f"--{name}", str(value)]
        peer += [f"--{name}", str(value)]
    return [
        Entrant("Headway", ours),
        Entrant("PyTorch eager", peer),
        Entrant("PyTorch eager, tuned malloc", peer, KEEP_MEMORY),
        Entrant("PyTorch compiled, tuned malloc", [*peer, "--compiled"], KEEP_MEMORY),
    ]


def detail_row(shape: str, entrant: Entrant) -> str:
    return (
        f"| {shape} | {entrant.name} | {1000 * entrant.median('step_seconds'):.1f} "
        f"| {entrant.median('peak_memory_bytes') / 1e6:.0f} "
        f"| {max(entrant.values('compile_seconds')):.2f} |"
    )


def summary_row(shape: str, ours: Entrant, peers: list[Entrant]) -> str:
    """Compares with whichever peer is best at each measure."""
    fastest = min(peers, key=lambda peer: peer.median("step_seconds"))
    pairs = zip(fastest.values("step_seconds"), ours.values("step_seconds"), strict=True)
    ratios = [theirs / own for theirs, own in pairs]
    least_memory = min(peer.median("peak_memory_bytes") for peer in peers)
    return (
        f"| {shape} | {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) "
        f"| {ours.median('peak_memory_bytes') / least_memory:.2f} | {ours.median('gflops'):.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("headway", help="the program")
    parser.add_argument("--shape", action="append", choices=SHAPES, help="repeatable [all]")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    details = ["| Shape | Entrant | Step, ms | Peak memory, MB | Compile, s |", "|---" * 5 + "|"]
    summary = ["| Shape | Speed-up (range) | Share of memory | GFLOP/s |", "|---" * 4 + "|"]
    for shape in options.shape or SHAPES:
        ours, *peers = entrants = entrants_for(shape, options.headway, options.threads)
        for number in range(options.rounds):
            print(f"{shape}: round {number + 1} of {options.rounds}", file=sys.stderr)
            for entrant in entrants:
                entrant.run()
        if len({entrant.median("parameters") for entrant in entrants}) != 1:
            sys.exit(f"{shape}: the entrants' models differ in size")
        details += [detail_row(shape, entrant) for entrant in entrants]
        summary.append(summary_row(shape, ours, peers))

    print(f"{ours.rounds[0]['device']}; {peers[0].rounds[0]['device']}\n")
    print("\n".join([*details, "", *summary]))


if __name__ == "__main__":
    main()
