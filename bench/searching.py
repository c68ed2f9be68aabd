"""Searches, each with its winner raced again by `compare` on test text, and their controls."""

import argparse
import gzip
import json
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from counting import Text, texts
from entrants import json_of, print_table

BUDGET = 10


def genome(options: argparse.Namespace) -> Text:
    """A FASTA file's lines of bases, split in runs of a hundred."""
    lines: dict[str, list[bytes]] = {"train": [], "valid": [], "test": []}
    for number, line in enumerate(gzip.decompress(options.dna.read_bytes()).splitlines(True)[1:]):
        lines[{0: "valid", 12: "test"}.get(number // 100 % 25, "train")].append(line)
    return {split: b"".join(own) for split, own in lines.items()}


@contextmanager
def folder_with(name: str, options: argparse.Namespace) -> Iterator[Path]:
    """It holds that text's train.txt, valid.txt and test.txt."""
    named = (text for own, text in texts(options) if own == name)
    with tempfile.TemporaryDirectory() as folder:
        for split, contents in (genome(options) if name == "DNA" else next(named)).items():
            (Path(folder) / f"{split}.txt").write_bytes(contents)
        yield Path(folder)


def search(folder: Path, out: str, options: argparse.Namespace, *flags: object) -> Any:
    return json_of(
        *(options.headway, "search", "evolve", folder / "train.txt"),
        *("--valid", folder / "valid.txt", "--out", folder / out),
        *("--threads", options.threads, "--json", *flags),
    )


def terms(options: argparse.Namespace) -> tuple[object, ...]:
    return "--for", BUDGET, "--time", 60 * options.minutes


def race_on_test(
    folder: Path, entrants: list[object], options: argparse.Namespace, longer: bool = False
) -> None:
    rows = []
    # The controls, which come after the seed and the winner, race only at the budget.
    races = [(BUDGET, 5, entrants)] + ([(4 * BUDGET, 3, entrants[:2])] if longer else [])
    for budget, seeds, racing in races:
        race = json_of(
            *(options.headway, "compare", folder / "train.txt", "--valid", folder / "test.txt"),
            *(word for entrant in racing for word in ("--arch", entrant)),
            *("--time", budget, "--seeds", seeds, "--rungs", 2, "--threads", options.threads),
            *("--out", folder / "race", "--overwrite", "--own-settings", "--json"),
        )
        for one in race["results"]:
            interval = f"{one['speedup_low']:.2f} to {one['speedup_high'] or float('inf'):.2f}"
            name = one["arch"].replace(f"{folder}/", "")
            rows.append(
                [budget, name, f"{one['bits_per_byte']:.4f}", f"{one['speedup']:.2f} ({interval})"]
            )
    print_table(["Budget, s", "Entrant", "Test bits per byte", "Speedup"], rows)


def show(found: Any) -> None:
    print(f"{found['candidates']} candidates. {found['summary']}\n\n{found['difference']}")


def search_primitives(options: argparse.Namespace) -> None:
    seed = Path(__file__).with_name("sized-vanilla.arch")
    with folder_with("Books", options) as folder:
        methods = ("evolution", "random")
        for method in methods:
            flags = ("--arch", seed, "--space", "primitives", "--method", method)
            show(search(folder, method, options, *flags, *terms(options)))
        race_on_test(
            folder, [seed, *(folder / one / "best.arch" for one in methods)], options, longer=True
        )


def search_from_vanilla(options: argparse.Namespace) -> None:
    with folder_with("Books", options) as folder:
        show(search(folder, "found", options, "--arch", "vanilla", *terms(options)))
        race_on_test(folder, ["vanilla", folder / "found" / "best.arch"], options)


def tune_with_optuna(folder: Path, journal: Path, options: argparse.Namespace) -> Path:
    """TPE over the ranges of that search, starting from the default. Gives its best file."""
    import optuna  # only this part needs it

    with closing(sqlite3.connect(journal)) as database:
        (stored,) = database.execute("SELECT value FROM facts WHERE name = 'choices'").fetchone()
    ranges = json.loads(stored)["ranges"]
    file = folder / "optuna.arch"

    def write(places: dict[str, int]) -> None:
        lines = ["extends fast"]
        for one in ranges:
            if value := one["values"][places[one["name"]]]:
                lines.append(f"{one['name']} = {value if one['ordered'] else json.dumps(value)}")
        file.write_text("\n".join(lines) + "\n")

    def objective(trial: Any) -> float:
        for one in ranges:
            if one["ordered"]:
                trial.suggest_int(one["name"], 0, len(one["values"]) - 1)
            else:
                trial.suggest_categorical(one["name"], range(len(one["values"])))
        write(trial.params)
        command = [options.headway, "train", folder / "train.txt", "--valid", folder / "valid.txt"]
        command += ["--arch", file, "--time", BUDGET, "--threads", options.threads]
        command += ["--out", folder / "model", "--overwrite", "--json"]
        done = subprocess.run(list(map(str, command)), capture_output=True, check=False)
        if done.returncode != 0:
            raise optuna.TrialPruned
        return float(json.loads(done.stdout)["valid_bits_per_byte"])

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=1))
    study.enqueue_trial({one["name"]: one["values"].index("") for one in ranges})
    start = time.monotonic()
    study.optimize(objective, timeout=60 * options.minutes)
    write(study.best_params)
    print(f"Optuna: {len(study.trials)} trials in {time.monotonic() - start:.0f} s.\n")
    print(file.read_text())
    return file


def search_from_default(name: str, options: argparse.Namespace) -> None:
    with folder_with(name, options) as folder:
        show(search(folder, "found", options, *terms(options)))
        tuned = tune_with_optuna(folder, folder / "found" / "search.sqlite", options)
        race_on_test(folder, ["fast", folder / "found" / "best.arch", tuned], options)


def search_for_nothing(options: argparse.Namespace) -> None:
    """The only settings choose which row of a random table each token gets."""
    lines = ["extends vanilla", "width = 16", "heads = 1", "depth = 1"]
    lines += ["a = 3", "b = 3", "c = 3", "turn = a + 7 * b + 49 * c"]
    lines += ["rows = param([vocab, width], std = 1, rate = table_rate)"]
    lines += ["fn embed(ids) = lookup(rows, (ids + turn) % vocab)"]
    lines += [f"search.{name} = {list(range(7))}" for name in "abc"]
    fixed = ["width", "depth", "heads", "hidden", "dropout", "train.batch", "train.lr"]
    fixed += ["train.optimizer", "train.schedule", "train.warmup_share", "train.weight_decay"]
    lines += [f"search.{name} = []" for name in (*fixed, "train.beta1", "train.beta2")]
    with folder_with("Tiny Shakespeare", options) as folder:
        seed = folder / "seed.arch"
        seed.write_text("\n".join(lines) + "\n")
        flags = ("--arch", seed, "--space", "settings", "--tokenizer", "bytes", "--context", 16)
        found = [
            search(folder, str(i), options, *flags, "--seed", 5000 * i, "--for", 0.1, "--time", 12)
            for i in range(20)
        ]
    raced = sum("final" in one["races"] for one in found)
    print(f"Of 20 searches, {raced} held a race and {sum(x['improved'] for x in found)} won.\n")
