"""Two ranks against one process, and what their exchanges imply for many machines."""

import argparse
import os
import shutil

from entrants import (
    SHAPES,
    Entrant,
    Shape,
    headway,
    precisions_of,
    print_table,
    take_turns,
    time_ratio,
)

MACHINES = (8, 64)
GIGABITS = (1, 10)
# A batch of these is what each machine of the estimate takes.
MODELS: dict[str, tuple[str, Shape]] = {
    "small": ("gpt2", SHAPES["small"] | {"steps": 4}),
    "default": (
        "fast",
        {
            "depth": 1,
            "heads": 2,
            "width": 64,
            "context": 128,
            "batch": 8,
            "vocab": 16384,
            "steps": 60,
        },
    ),
}


def on_one_process(program: str, flags: list[str], shape: Shape) -> Entrant:
    return headway("one process", program, flags, shape | {"threads": 2})


def on_two_ranks(program: str, flags: list[str], shape: Shape) -> Entrant:
    command = headway("", program, flags, shape | {"threads": 1}).command
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    launch = ["mpirun", *as_root, "--oversubscribe", "-n", "2"]
    return Entrant("two ranks", [*launch, *command])


def bytes_received(summed: float, gathered_from_each: float, ranks: int) -> float:
    """By each rank in a step. A sum is a reduce-scatter and then an all-gather."""
    return (ranks - 1) * (2 * summed / ranks + gathered_from_each)


def estimate(name: str, step_seconds: float, two_ranks: Entrant) -> list[list[object]]:
    """Rows that leave out latency, and assume that nothing overlaps."""
    gathered = two_ranks.median("gathered_bytes")
    summed = two_ranks.median("exchanged_bytes") - gathered
    rows: list[list[object]] = []
    for machines in MACHINES:
        size = bytes_received(summed, gathered / 2, machines)
        gains = [machines / (1 + 8 * size / (each * 1e9) / step_seconds) for each in GIGABITS]
        megabytes = [f"{each / 1e6:.2f}" for each in (summed, gathered / 2)]
        rows.append([name, *megabytes, machines, f"{size / 1e6:.1f}", *(f"{x:.1f}" for x in gains)])
    return rows


def race_ranks(options: argparse.Namespace) -> None:
    if not shutil.which("mpirun"):
        print("Skipped ranks: there is no mpirun\n")
        return
    measured, estimated = [], []
    precisions = precisions_of(options.headway)
    for name, (arch, shape) in MODELS.items():
        for precision in precisions:
            flags = ["--arch", arch, "--precision", precision]
            pair = [make(options.headway, flags, shape) for make in (on_one_process, on_two_ranks)]
            take_turns(f"ranks, {name}, {precision}", pair, options.rounds)
            times = [f"{1000 * each.median('step_seconds'):.1f}" for each in pair]
            measured.append([name, precision, *times, time_ratio(*pair)])
        doubled = on_two_ranks(
            options.headway, flags, shape | {"batch": 2 * shape["batch"], "steps": 1}
        )
        doubled.run()
        estimated += estimate(name, pair[0].median("step_seconds"), doubled)
    heads = ["Shape", "Precision", "One process, ms", "Two ranks, ms", "Their speed (quartiles)"]
    print_table(heads, measured)
    print(f"An estimate, from the steps of one process in {precisions[-1]}:\n")
    heads = ["Shape", "Summed, MB", "Gathered from each, MB", "Machines", "Each receives, MB"]
    print_table([*heads, *(f"Speed-up at {each} Gbit/s" for each in GIGABITS)], estimated)
