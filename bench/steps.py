"""Training steps against PyTorch's, the presets against each other, and generating."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time

from entrants import (
    SHAPES,
    Entrant,
    Shape,
    fastest,
    headway,
    json_of,
    precisions_of,
    print_table,
    start_peers,
    take_turns,
    time_ratio,
)

STEPS = {"tiny": 25, "small": 3, "medium": 1}
PRESETS = {
    "vanilla": "vanilla",
    "primer-ez": "primer-ez",
    "n-grammer, 196,608 rows": "n-grammer --set clusters=1024 --set ngram_rows=196608",
    "switch, 32 experts": "switch --set experts=32",
}
READ_WITH_TORCH = """
import sys, timeit, torch
torch.set_num_threads(int(sys.argv[2]))
print(timeit.timeit(torch.ones(int(sys.argv[1]) // 4).sum, number=256) / 256)
"""


def race_step(title: str, arch: str, shape: Shape, options: argparse.Namespace) -> None:
    """At each precision, against the fastest PyTorch that is at least as precise."""
    shape = shape | {"threads": options.threads}
    precisions = precisions_of(options.headway)
    flags = ["--arch", arch, *(["--optimizer", "adamw"] if arch == "transformer" else [])]
    ours = [
        headway(f"Headway, {each}", options.headway, [*flags, "--precision", each], shape)
        for each in precisions
    ]
    peers = [peer for each in precisions for peer in start_peers(arch, shape, each)]
    entrants = [*ours, *peers]
    take_turns(title, entrants, options.rounds)
    if len({entrant.median("parameters") for entrant in entrants}) != 1:
        sys.exit(f"{title}: the entrants' models differ in size")

    def row(entrant: Entrant) -> list[str]:
        rivals = peers[: 2 * ours.index(entrant) + 2] if entrant in ours else []
        return [
            entrant.name,
            f"{1000 * entrant.median('step_seconds'):.1f}",
            time_ratio(fastest(rivals), entrant) if rivals else "",
            f"{entrant.median('gflops'):.0f}" if rivals else "",
            f"{entrant.median('peak_memory_bytes') / 1e6:.0f}",
            f"{max(entrant.values('compile_seconds')):.2f}",
        ]

    print(f"{title}: {shape}; {ours[0].rounds[0]['device']}; {peers[0].rounds[0]['device']}\n")
    heads = ["Entrant", "Step, ms", "Speed-up (quartiles)", "GFLOP/s", "Memory, MB", "Compile, s"]
    print_table(heads, [row(entrant) for entrant in entrants])


def race_shape(name: str, options: argparse.Namespace) -> None:
    race_step(name, "gpt2", SHAPES[name] | {"steps": STEPS[name]}, options)


def race_default(options: argparse.Namespace) -> None:
    """The model that a 30-second run on the books would train."""
    plan = json_of(
        *(options.headway, "train", options.books / "train.txt.gz", "--time", 30),
        *("--threads", options.threads, "--dry-run", "--json"),
    )
    names = ("depth", "heads", "width", "hidden", "bigram_rows")
    shape = {name: int(plan["settings"][name]) for name in names}
    shape |= {"context": plan["context"], "vocab": plan["vocab"]}
    race_step("default", "fast", shape | {"batch": plan["training"]["batch"], "steps": 60}, options)


def race_translator(options: argparse.Namespace) -> None:
    """The model that Multi30k gets, on a batch of its commonest length."""
    shape = {"depth": 3, "heads": 4, "width": 128, "hidden": 256, "vocab": 4096}
    race_step(
        "translator", "transformer", shape | {"context": 16, "batch": 64, "steps": 8}, options
    )


def race_presets(options: argparse.Namespace) -> None:
    shape = SHAPES["small"] | {"steps": STEPS["small"], "threads": options.threads}
    entrants = [
        headway(name, options.headway, ["--precision", "float32", "--arch", *preset.split()], shape)
        for name, preset in PRESETS.items()
    ]
    take_turns("presets", entrants, options.rounds)
    rows = [[entrant.name, time_ratio(entrant, entrants[0])] for entrant in entrants[1:]]
    print_table(["Preset", "Step, as a multiple of vanilla's (quartiles)"], rows)


def race_inlined(options: argparse.Namespace) -> None:
    """What a mutant pays for leaving the tuned kernels, on a worker's one thread."""
    shape = {"width": 128, "context": 128, "steps": 10, "threads": 1}
    rows = []
    for precision in precisions_of(options.headway):
        flags = ["--arch", "vanilla", "--precision", precision]
        tuned = headway("tuned", options.headway, flags, shape)
        inlined = headway("inlined", options.headway, [*flags, "--inline"], shape)
        take_turns("inlined", [tuned, inlined], options.rounds)
        rows.append([precision, time_ratio(inlined, tuned)])
    print_table(["Precision", "Inlined step, as a multiple of the tuned (quartiles)"], rows)


def race_generating(options: argparse.Namespace) -> None:
    """Against reading as many bytes as the weights have, by Headway or PyTorch if faster."""
    shape = SHAPES["medium"] | {"batch": 1, "steps": 1, "threads": options.threads}
    ours = headway("Headway", options.headway, ["--arch", "gpt2", "--generate"], shape)
    take_turns("generating", [ours], options.rounds)
    size = ours.rounds[0]["weight_bytes"]
    theirs = json_of(sys.executable, "-c", READ_WITH_TORCH, size, options.threads)
    ratios = [each["token_seconds"] / min(each["read_seconds"], theirs) for each in ours.rounds]
    low, middle, high = statistics.quantiles(ratios, method="inclusive")
    times = [ours.median("token_seconds"), ours.median("read_seconds"), theirs]
    print_table(
        ["Weights, MB", "Token, ms", "Reading, ms", "PyTorch's, ms", "Ratio (quartiles)"],
        [
            [f"{size / 1e6:.0f}", *(f"{1000 * each:.2f}" for each in times)]
            + [f"{middle:.2f} ({low:.2f} to {high:.2f})"]
        ],
    )


def time_first_token(options: argparse.Namespace) -> None:
    """From starting the command to its first byte, for the default at a 10-second budget."""
    with tempfile.TemporaryDirectory() as folder:
        text = options.books / "train.txt.gz"
        json_of(options.headway, "train", text, "--time", 10, "--out", folder, "--json")
        times = []
        for _ in range(options.rounds):
            start = time.perf_counter()
            command = [options.headway, "generate", folder, "--tokens", "20"]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                assert process.stdout
                process.stdout.read(1)
                times.append(time.perf_counter() - start)
                process.communicate()
    print(f"First token: {statistics.median(times):.3f} s, at most {max(times):.3f} s\n")
