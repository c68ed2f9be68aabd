"""A translator's time to quality on Multi30k, and what it makes of text as people write it."""

import argparse
import random
import re
import subprocess
import tempfile
from pathlib import Path

from entrants import json_of, print_table

KEPT = ("{name}", "%s", "4217", "3.75", "https://example.org/a?b=1", "<br/>", "{{count}}", "42")
TERMS = {
    "dog": "Vierbeiner",
    "street": "Fahrweg",
    "shirt": "Leibchen",
    "bike": "Velo",
    "ball": "Ball",
}


def lines_of(file: Path) -> list[str]:
    return file.read_text().splitlines()


def train(program: str, model: Path, budget: str, options: argparse.Namespace) -> float:
    """Gives the seconds of the whole command."""
    data = options.multi30k
    files = ("--source", data / "train.en.gz", "--target", data / "train.de.gz")
    valid = ("--valid-source", data / "val.en", "--valid-target", data / "val.de")
    flags = ("--out", model, "--overwrite", "--time", budget, "--threads", options.threads)
    return float(json_of(program, "train", *files, *valid, *flags, "--json")["total_seconds"])


def translate(program: str, model: Path, lines: list[str], *flags: str | Path) -> list[str]:
    command = [program, "translate", model, *flags]
    text = "".join(line + "\n" for line in lines)
    done = subprocess.run(command, input=text, check=True, capture_output=True, text=True)
    return done.stdout.splitlines()


def bleu(outputs: list[str], references: list[str], lowercase: bool = False) -> float:
    import sacrebleu

    return float(sacrebleu.corpus_bleu(outputs, [references], lowercase=lowercase).score)


def tokenised_bleu(outputs: list[str], references: list[str]) -> float:
    """On Multi30k's own terms: in lower case, and normalised and tokenised by Moses's rules."""
    import sacrebleu
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    normalizer, tokenizer = MosesPunctNormalizer("de"), MosesTokenizer("de")

    def prepared(lines: list[str]) -> list[str]:
        plain = (normalizer.normalize(line.lower()) for line in lines)
        return [tokenizer.tokenize(line, return_str=True) for line in plain]

    found = sacrebleu.corpus_bleu(
        prepared(outputs), [prepared(references)], tokenize="none", force=True
    )
    return float(found.score)


def in_fives(lines: list[str]) -> list[str]:
    return [" ".join(lines[first : first + 5]) for first in range(0, len(lines), 5)]


def count_kept(program: str, model: Path, sources: list[str]) -> str:
    dice = random.Random(1)
    spans = [dice.choice(KEPT) for _ in sources]
    lines = []
    for source, span in zip(sources, spans, strict=True):
        words = source.split()
        words.insert(dice.randint(0, len(words)), span)
        lines.append(" ".join(words))
    outputs = translate(program, model, lines)
    once = sum(output.count(span) == 1 for output, span in zip(outputs, spans, strict=True))
    return f"{once} of {len(lines)} exactly once"


def count_terms(program: str, model: Path, sources: list[str]) -> str:
    glossary = model.with_name("glossary.csv")
    glossary.write_text("source,target\n" + "".join(f"{a},{b}\n" for a, b in TERMS.items()))
    outputs = translate(program, model, sources, "--glossary", glossary)
    counts = [
        (
            len(re.findall(rf"(?i)\b{term}\b(?!')", source)),
            len(re.findall(rf"\b{forced}\b", output)),
        )
        for source, output in zip(sources, outputs, strict=True)
        for term, forced in TERMS.items()
    ]
    right = [wanted == found for wanted, found in counts if wanted > 0]
    return f"{sum(right)} of {len(right)} as often as in the source"


def try_real_text(program: str, model: Path, sources: list[str], references: list[str]) -> None:
    plain = translate(program, model, sources)
    joined = translate(program, model, in_fives(sources))
    capitals = translate(program, model, [line.upper() for line in sources])
    print_table(
        ["Input", "Result"],
        [
            ["Plain", f"{bleu(plain, references):.1f}"],
            ["Plain, scored five to a line", f"{bleu(in_fives(plain), in_fives(references)):.1f}"],
            ["Five sentences to a line", f"{bleu(joined, in_fives(references)):.1f}"],
            ["Plain, scored without case", f"{bleu(plain, references, True):.1f}"],
            ["In capitals, scored without case", f"{bleu(capitals, references, True):.1f}"],
            ["A placeholder or a number in each line", count_kept(program, model, sources)],
            ["With a glossary", count_terms(program, model, sources)],
        ],
    )


def race_quality(options: argparse.Namespace) -> None:
    sources, references = (
        lines_of(options.multi30k / f"test_2016_flickr.{side}") for side in ("en", "de")
    )
    budgets = options.budget or ["2m", "6m", "15m"]
    runs = [("Earlier release", options.earlier, budgets[0])] if options.earlier else []
    runs += [("Headway", options.headway, budget) for budget in budgets]
    with tempfile.TemporaryDirectory() as folder:
        model, rows = Path(folder) / "model", []
        for name, program, budget in runs:
            seconds = train(program, model, budget, options)
            outputs = translate(program, model, sources)
            scores = (bleu(outputs, references), tokenised_bleu(outputs, references))
            rows.append([name, budget, f"{seconds:.0f}", *(f"{score:.1f}" for score in scores)])
        print_table(
            ["Program", "Budget", "Seconds in all", "BLEU", "Tokenised, in lower case"], rows
        )
        try_real_text(options.headway, model, sources, references)
