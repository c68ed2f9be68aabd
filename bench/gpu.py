"""Training steps against PyTorch's, on a GPU and on all the cores beside it. gpu.sh runs this."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from entrants import (
    SHAPES,
    Entrant,
    Peer,
    Shape,
    fastest,
    headway,
    print_table,
    script,
    start_peers,
    take_turns,
    time_ratio,
)

GPT2 = {"depth": 12, "heads": 12, "width": 768, "context": 1024, "batch": 16, "vocab": 50304}
PRIMER = {"depth": 6, "heads": 8, "width": 512, "context": 64, "batch": 64, "vocab": 32128}
ON_GPU = {
    "gpt2": ("gpt2", GPT2 | {"steps": 10}),
    "small": ("gpt2", SHAPES["small"] | {"steps": 100}),
    "primer-ez": ("primer-ez", PRIMER | {"steps": 40}),
}
PEERS = {
    "eager": [],
    "compiled": ["--compiled"],
    "compiled, with CUDA graphs": ["--compiled", "--mode=reduce-overhead"],
    "compiled, the whole step as one graph": ["--compiled", "--captured"],
}
REHEARSAL = SHAPES["tiny"] | {"depth": 1, "steps": 2}


@dataclass
class Race:
    title: str
    shape: Shape
    ours: list[Entrant]
    peers: list[Peer]

    @property
    def entrants(self) -> list[Entrant]:
        return [*self.ours, *self.peers]


def on_gpu(title: str, options: argparse.Namespace) -> Race:
    arch, shape = ON_GPU[title]
    real = options.device == "cuda"
    shape = (shape if real else REHEARSAL) | {"threads": 2}
    precision = "bfloat16" if real else "float32"  # which every CPU has
    flags = [f"--arch={arch}", f"--precision={precision}", f"--device={options.device}"]
    command = [*script("torch_step.py", shape), *flags]
    peers = [Peer(f"PyTorch {name}", command + more) for name, more in PEERS.items()]
    return Race(title, shape, [headway("Headway", options.headway, flags, shape)], peers)


def on_cores(title: str, options: argparse.Namespace) -> Race:
    cores = len(os.sched_getaffinity(0))
    shape = SHAPES["medium"] if options.device == "cuda" else REHEARSAL
    whole = shape | {"threads": cores, "steps": 5}
    flags = ["--arch=gpt2", "--precision=float32", "--device=cpu"]
    ours = [
        headway(f"Headway, {cores} threads", options.headway, flags, whole),
        headway("Headway, alone", options.headway, flags, shape | {"threads": 1, "steps": 1}),
    ]
    return Race(title, whole, ours, start_peers("gpt2", whole, "float32"))


def report(race: Race, rounds: int) -> None:
    first = {entrant.name: entrant.rounds.pop() for entrant in race.entrants}
    if len({result["parameters"] for result in first.values()}) != 1:
        sys.exit(f"{race.title}: the entrants' models differ in size")
    take_turns(race.title, race.entrants, rounds)
    ours, best = race.ours[0], fastest(race.peers)
    print(f"{race.title}: {race.shape}; {ours.rounds[0]['device']}; {best.rounds[0]['device']}\n")
    rows = [
        [
            entrant.name,
            f"{1000 * entrant.median('step_seconds'):.2f}",
            time_ratio(entrant, ours),
            f"{first[entrant.name]['compile_seconds']:.1f}",
        ]
        for entrant in race.entrants
    ]
    print_table(
        ["Entrant", "Step, ms", "As a multiple of the first (quartiles)", "Compile, s"], rows
    )


def main() -> None:
    starters = dict.fromkeys(ON_GPU, on_gpu) | {"cores": on_cores}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("headway", help="the program")
    parser.add_argument("races", nargs="+", choices=starters)
    parser.add_argument("--rounds", type=int, default=3, choices=range(2, 1000), metavar="N")
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses, with tiny models"
    )
    options = parser.parse_args()
    races = [starters[title](title, options) for title in options.races]
    # Compiling takes most of the time, so all do it at once, in a round that does not count.
    entrants = [entrant for race in races for entrant in race.entrants]
    with ThreadPoolExecutor(len(entrants)) as pool:
        list(pool.map(lambda entrant: entrant.run(), entrants))
    for race in races:
        report(race, options.rounds)


if __name__ == "__main__":
    main()
