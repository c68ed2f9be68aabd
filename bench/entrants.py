"""Timed commands that take turns, so that a change in the machine's speed hits them alike."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Shape = dict[str, int]

SHAPES = {
    "tiny": {"depth": 4, "heads": 4, "width": 128, "context": 64, "batch": 12, "vocab": 65},
    "small": {"depth": 4, "heads": 4, "width": 256, "context": 256, "batch": 8, "vocab": 4096},
    "medium": {"depth": 6, "heads": 8, "width": 512, "context": 512, "batch": 4, "vocab": 8192},
}
SETTINGS = ("depth", "heads", "width", "hidden", "bigram_rows")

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

    def __init__(self, name: str, command: list[str]) -> None:
        super().__init__(name, command)
        self.process = subprocess.Popen(
            command, env=os.environ | KEEP_MEMORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def run(self) -> None:
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):  # a peer that has ended gives no answer either
            self.process.stdin.write(b"\n")
            self.process.stdin.flush()
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.name} ended with status {self.process.wait()}, and gave no timing")
        self.rounds.append(json.loads(answer))


def json_of(*command: object) -> Any:
    """Runs a command, and shows what it says on the side only if it fails."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        env=os.environ | KEEP_MEMORY if words[0] == sys.executable else None,
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)}\n{done.stderr}")
    return json.loads(done.stdout)


def headway(name: str, program: str, flags: list[str], shape: Shape) -> Entrant:
    command = [program, "bench", "--json", *flags]
    for key, value in shape.items():
        command += ["--set", f"{key}={value}"] if key in SETTINGS else [f"--{key}", str(value)]
    return Entrant(name, command)


def precisions_of(program: str) -> list[str]:
    """float32, and then Headway's default on this machine if that is another."""
    default = json_of(program, "bench", "--json", "--steps", 1)["precision"]
    return list(dict.fromkeys(["float32", default]))


def script(name: str, shape: Shape) -> list[str]:
    path = Path(__file__).with_name(name)
    return [sys.executable, str(path), *(f"--{key}={value}" for key, value in shape.items())]


def start_peers(arch: str, shape: Shape, precision: str) -> list[Peer]:
    command = [*script("torch_step.py", shape), f"--arch={arch}", f"--precision={precision}"]
    return [
        Peer(f"PyTorch eager, {precision}", command),
        Peer(f"PyTorch compiled, {precision}", [*command, "--compiled"]),
    ]


def fastest(peers: Sequence[Peer]) -> Peer:
    return min(peers, key=lambda peer: peer.median("step_seconds"))


def take_turns(title: str, entrants: Sequence[Entrant], rounds: int) -> None:
    print(f"{title}: {rounds} rounds", file=sys.stderr)
    for number in range(rounds):
        for entrant in reversed(entrants) if number % 2 == 0 else entrants:
            entrant.run()
    for entrant in entrants:
        if isinstance(entrant, Peer):
            entrant.process.communicate()


def time_ratio(above: Entrant, below: Entrant) -> str:
    """The median over the rounds, and its quartiles."""
    pairs = zip(above.values("step_seconds"), below.values("step_seconds"), strict=True)
    low, middle, high = statistics.quantiles([a / b for a, b in pairs], method="inclusive")
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"


def print_table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [heads, ["---"] * len(heads), *rows]
    print("".join(f"| {' | '.join(map(str, line))} |\n" for line in lines), flush=True)
