"""Teaching SmolLM2 to answer SQuAD's questions, against PyTorch with PEFT."""

import argparse
import gzip
import json
import random
import re
import statistics
import string
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from entrants import json_of, print_table
from public_models import import_model
from serving import served

EVERY_NTH_ARTICLE = 6  # is held out
TEST_PASSAGES = 100
SPEED_SECONDS = 40
PEERS_BATCHES = (2, 4, 8)
PEERS_RATES = (3e-4, 1e-3, 3e-3)

Passage = dict[str, Any]


def request_of(passage: Passage, asked: dict[str, Any]) -> dict[str, str]:
    return {"role": "user", "content": f"{passage['context']}\n\nQuestion: {asked['question']}"}


def write_chats(passages: list[Passage], out: Path, most: int | None = None) -> None:
    """With at most so many questions of each passage."""
    with out.open("w") as file:
        for passage in passages:
            for asked in passage["qas"][:most]:
                reply = {"role": "assistant", "content": asked["answers"][0]["text"]}
                print(json.dumps({"messages": [request_of(passage, asked), reply]}), file=file)


def split_squad(file: Path) -> tuple[list[Passage], list[Passage]]:
    """The passages to learn from, and a sample of those of other articles."""
    sides: tuple[list[Passage], list[Passage]] = ([], [])
    for number, article in enumerate(json.loads(gzip.decompress(file.read_bytes()))["data"]):
        sides[number % EVERY_NTH_ARTICLE == 0].extend(article["paragraphs"])
    return sides[0], random.Random(1).sample(sides[1], TEST_PASSAGES)


def words_of(answer: str) -> list[str]:
    """As SQuAD's own script compares them."""
    bare = answer.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(an?|the)\b", " ", bare).split()


def exact_matches(model: Path, passages: list[Passage], options: argparse.Namespace) -> list[bool]:
    matches = []
    with served(model, options) as (port, _):
        for passage in passages:
            for asked in passage["qas"]:
                right = [words_of(one["text"]) for one in asked["answers"]]
                # A longer reply could not match.
                tokens = 8 + max(len(one["text"]) for one in asked["answers"]) // 2
                body = {"messages": [request_of(passage, asked)], "max_tokens": tokens}
                request = urllib.request.Request(
                    f"http://127.0.0.1:{port}/v1/chat/completions",
                    json.dumps(body | {"temperature": 0}).encode(),
                    {"Content-Type": "application/json"},
                )
                with urllib.request.urlopen(request) as reply:
                    text = json.load(reply)["choices"][0]["message"]["content"]
                matches.append(words_of(text) in right)
    return matches


class Job:
    """SmolLM2 of one size, and SQuAD as chats, in a folder."""

    def __init__(self, folder: Path, size: str, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        name = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
        self.source = import_model(name, folder / "smol", options.headway)
        passages, self.test = split_squad(options.squad)
        write_chats(passages, folder / "all.jsonl")
        write_chats(passages, folder / "one.jsonl", most=1)

    def ours(self, chats: str, seconds: float, *flags: object) -> Any:
        return json_of(
            *(self.options.headway, "train", self.folder / chats, "--from", self.folder / "smol"),
            *("--out", self.folder / "mine", "--overwrite", "--time", seconds, "--json", *flags),
            *("--threads", self.options.threads),
        )

    def theirs(self, seconds: float, batch: int, rank: int, lr: float, frugal: bool = False) -> Any:
        """Unless it is `frugal`, its allocator keeps what is freed, which is faster."""
        return json_of(
            *(["env"] if frugal else []),
            *(sys.executable, Path(__file__).with_name("torch_lora.py"), self.source),
            *(self.folder / "all.jsonl", self.folder / "adapter", "--seconds", seconds, "--lr", lr),
            *("--batch", batch, "--rank", rank, "--threads", self.options.threads),
        )


@contextmanager
def job_for(size: str, options: argparse.Namespace) -> Iterator[Job]:
    if not options.squad.is_file():
        sys.exit(f"There is no {options.squad}; see --squad")
    with tempfile.TemporaryDirectory() as name:
        yield Job(Path(name), size, options)


def speed_of(run: Any) -> float:
    return float(run["tokens"] / run["train_seconds"])


def race_speed(options: argparse.Namespace) -> None:
    rank, lr = 8, PEERS_RATES[1]
    flags = ("--lora", rank)
    with job_for("135M", options) as job:
        batch = max(
            PEERS_BATCHES,
            key=lambda size: speed_of(job.theirs(SPEED_SECONDS / 2, size, rank, lr)),
        )
        peer = f"PEFT, batches of {batch}"
        runs: dict[str, list[Any]] = {peer: [], "Headway": [], "Headway, no shared passages": []}
        for _ in range(min(options.rounds, 3)):
            runs["Headway"].append(job.ours("all.jsonl", SPEED_SECONDS, *flags))
            runs[peer].append(job.theirs(SPEED_SECONDS, batch, rank, lr))
            runs["Headway, no shared passages"].append(job.ours("one.jsonl", SPEED_SECONDS, *flags))
        runs["PEFT, batches of 2, plain allocator"] = [job.theirs(SPEED_SECONDS, 2, rank, lr, True)]
    with job_for("360M", options) as job:
        runs["Headway, SmolLM2-360M"] = [job.ours("all.jsonl", SPEED_SECONDS, *flags)]
    rows = []
    for name, own in runs.items():
        ratios = sorted(speed_of(a) / speed_of(b) for a, b in zip(own, runs[peer], strict=False))
        ratio = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        peak = max(run["peak_memory_bytes"] for run in own) / 1e9
        speed = statistics.median(map(speed_of, own))
        rows.append([name, f"{speed:.0f}", ratio if len(own) > 1 else "", f"{peak:.2f}"])
    print_table(["Trainer", "Tokens a second", "Ratio (range)", "Peak memory, GB"], rows)


def race_quality(options: argparse.Namespace) -> None:
    """The peer has twice the time. Its adapters are imported, so one engine scores every model."""
    seconds = 600
    with job_for("135M", options) as job:

        def row(name: str, model: str, run: Any) -> list[object]:
            matches = exact_matches(job.folder / model, job.test, options)
            score = f"{100 * statistics.mean(matches):.1f} of {len(matches)}"
            made = [name, run.get("steps", ""), run.get("tokens", ""), score]
            print(*made, file=sys.stderr, flush=True)
            return made

        rows = [
            row("Untouched", "smol", {}),
            row("Headway", "mine", job.ours("all.jsonl", seconds)),
        ]
        rank = json.loads((job.folder / "mine" / "config.json").read_text())["adapter"]["rank"]
        for lr in PEERS_RATES:
            run = job.theirs(2 * seconds, 4, rank, lr)
            json_of(
                *(options.headway, "import", job.folder / "adapter", "--base", job.folder / "smol"),
                *("--out", job.folder / "theirs", "--overwrite", "--json"),
            )
            rows.append(row(f"PEFT at {lr}", "theirs", run))
    print_table(["Model", "Steps", "Tokens", "Exact match, %"], rows)
