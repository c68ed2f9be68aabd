"""Training steps on a GPU, in bfloat16, against PyTorch's. gpu.sh builds and runs this."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

from entrants import (
    SHAPES,
    Entrant,
    Peer,
    Shape,
    fastest,
    headway,
    print_table,
    script,
    take_turns,
    time_ratio,
)

MODELS = {
    "gpt2": {"depth": 12, "heads": 12, "width": 768, "context": 1024, "batch": 16, "vocab": 50304},
    "primer-ez": {"depth": 6, "heads": 8, "width": 512, "context": 64, "batch": 64, "vocab": 32128},
}
PEERS = {
    "eager": [],
    "compiled": ["--compiled"],
    "compiled, with CUDA graphs": ["--compiled", "--mode=reduce-overhead"],
}


def race_model(arch: str, shape: Shape, options: argparse.Namespace) -> None:
    precision = "bfloat16" if options.device == "cuda" else "float32"  # which every CPU has
    flags = [f"--arch={arch}", f"--precision={precision}", f"--device={options.device}"]
    ours = headway("Headway", options.headway, flags, shape)
    command = [*script("torch_step.py", shape), *flags]
    peers = [Peer(f"PyTorch {name}", command + more) for name, more in PEERS.items()]
    entrants = [ours, *peers]
    # Compiling takes most of the time, so all do it at once, in a round that does not count.
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda entrant: entrant.run(), entrants))
    first = {entrant.name: entrant.rounds.pop() for entrant in entrants}
    if len({result["parameters"] for result in first.values()}) != 1:
        sys.exit(f"{arch}: the entrants' models differ in size")
    take_turns(arch, entrants, options.rounds)

    def row(entrant: Entrant) -> list[str]:
        seconds = entrant.median("step_seconds")
        return [
            entrant.name,
            f"{1000 * seconds:.2f}",
            f"{shape['batch'] * shape['context'] / seconds:,.0f}",
            time_ratio(fastest(peers), entrant),
            f"{first[entrant.name]['compile_seconds']:.1f}",
        ]

    print(f"{arch}: {shape}; {ours.rounds[0]['device']}; {peers[0].rounds[0]['device']}\n")
    heads = ["Entrant", "Step, ms", "Tokens a second", "Over the best PyTorch (quartiles)"]
    print_table([*heads, "Compile, s"], [row(entrant) for entrant in entrants])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("headway", help="the program")
    parser.add_argument("--rounds", type=int, default=3, choices=range(2, 1000), metavar="N")
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses, with tiny models"
    )
    options = parser.parse_args()
    for arch, shape in MODELS.items():
        sized = shape if options.device == "cuda" else SHAPES["tiny"] | {"depth": 1}
        race_model(arch, sized | {"steps": 20, "threads": 2}, options)


if __name__ == "__main__":
    main()
