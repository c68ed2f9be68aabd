"""Classifiers from a CSV file alone against tuned TF-IDF, and from MiniLM."""

import argparse
import csv
import gzip
import json
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from entrants import json_of, print_table
from public_models import import_model

FEW_ROWS = 3000
PEERS_STRENGTHS = (1, 3, 10, 30, 100, 300)  # scikit-learn's C
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

Rows = list[tuple[str, str]]


def sst2_rows(file: Path) -> Rows:
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    cells = [line.split("\t") for line in data.decode().splitlines()[1:]]
    return [(text.strip(), label) for text, label in cells]


def few_rows(options: argparse.Namespace, seed: int) -> Rows:
    return random.Random(seed).sample(sst2_rows(options.sst2 / "train.tsv.gz"), FEW_ROWS)


def tasks(options: argparse.Namespace, seed: int) -> Iterator[tuple[str, Rows, Rows]]:
    """Each with its rows for training and for testing."""
    test = sst2_rows(options.sst2 / "dev.tsv")
    yield f"SST-2, {FEW_ROWS} rows", few_rows(options, seed), test
    yield "SST-2, all", sst2_rows(options.sst2 / "train.tsv.gz"), test
    questions = [
        (asked["question"], article["title"])
        for article in json.loads(gzip.decompress(options.squad.read_bytes()))["data"]
        for passage in article["paragraphs"]
        for asked in passage["qas"]
    ]
    random.Random(0).shuffle(questions)
    yield "SQuAD's articles", questions[len(questions) // 5 :], questions[: len(questions) // 5]


def write_rows(rows: Rows, file: Path) -> Path:
    with file.open("w", newline="") as out:
        csv.writer(out).writerows([("text", "label"), *rows])
    return file


def tuned_tf_idf(train: Rows, test: Rows, seed: int) -> tuple[float, float]:
    """Its accuracy and seconds. C is chosen on a tenth of the rows, and then it learns from all."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_union

    start = time.monotonic()
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    vectorizer = make_union(words, characters)
    texts, labels = zip(*random.Random(seed).sample(train, len(train)), strict=True)
    features, held = vectorizer.fit_transform(texts), len(train) // 10

    def held_out_accuracy(strength: float) -> float:
        model = LogisticRegression(C=strength, max_iter=1000).fit(features[held:], labels[held:])
        return float(model.score(features[:held], labels[:held]))

    best = max(PEERS_STRENGTHS, key=held_out_accuracy)
    model = LogisticRegression(C=best, max_iter=1000).fit(features, labels)
    seconds = time.monotonic() - start
    texts, labels = zip(*test, strict=True)
    return 100 * model.score(vectorizer.transform(texts), labels), seconds


def fine_tune(
    folder: Path, train: Rows, test: Rows, options: argparse.Namespace, *words: object
) -> tuple[float, float]:
    """Makes `folder`/model. Gives its accuracy, and the seconds of the whole command."""
    file, model = write_rows(train, folder / "train.csv"), folder / "model"
    start = time.monotonic()
    flags = ("--train", file, "--out", model, "--overwrite", "--threads", options.threads, "--json")
    json_of(options.headway, "finetune", *words, *flags)
    seconds = time.monotonic() - start
    found = json_of(options.headway, "eval", model, write_rows(test, folder / "test.csv"), "--json")
    return found["metrics"]["accuracy"]["value"], seconds


def summarise(runs: list[tuple[float, float]]) -> list[str]:
    accuracies, seconds = zip(*runs, strict=True)
    each = ", ".join(f"{one:.1f}" for one in accuracies)
    return [f"{statistics.mean(accuracies):.1f} ({each})", f"{statistics.median(seconds):.1f}"]


def race_from_nothing(options: argparse.Namespace) -> None:
    ours: dict[str, list[tuple[float, float]]] = {}
    theirs: dict[str, list[tuple[float, float]]] = {}
    facts: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for seed in range(1, options.seeds + 1):
            for task, train, test in tasks(options, seed):
                ours.setdefault(task, []).append(
                    fine_tune(folder, train, test, options, "--seed", seed)
                )
                theirs.setdefault(task, []).append(tuned_tf_idf(train, test, seed))
                rows = (test * 200)[:200_000]
                command = [
                    options.headway,
                    "predict",
                    folder / "model",
                    write_rows(rows, folder / "new.csv"),
                ]
                start = time.monotonic()
                subprocess.run(
                    [*command, "--threads", str(options.threads)], check=True, capture_output=True
                )
                speed = len(rows) / (time.monotonic() - start)
                size = sum(file.stat().st_size for file in (folder / "model").rglob("*"))
                facts[task] = [f"{size / 1e6:.1f}", f"{speed:.0f}"]
    print_table(
        [
            "Task",
            "Headway",
            "Seconds",
            "TF-IDF",
            "Seconds",
            "Folder, MB",
            "Rows predicted a second",
        ],
        [[task, *summarise(ours[task]), *summarise(theirs[task]), *facts[task]] for task in ours],
    )


def tune_minilm(options: argparse.Namespace) -> None:
    test = sst2_rows(options.sst2 / "dev.tsv")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        import_model(MINILM, folder / "minilm", options.headway)
        rows = []
        for flags in ([], ["--time", "5s"]):
            runs = [
                fine_tune(
                    folder,
                    few_rows(options, seed),
                    test,
                    options,
                    folder / "minilm",
                    "--seed",
                    seed,
                    *flags,
                )
                for seed in range(1, options.seeds + 1)
            ]
            rows.append([" ".join(flags) or "None", *summarise(runs)])
    print_table(["Flags", "Accuracy", "Seconds"], rows)
