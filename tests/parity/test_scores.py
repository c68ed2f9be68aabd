"""`headway score` against sacreBLEU, on text that is meant to be awkward."""

import json
import random
import subprocess
from pathlib import Path

import pytest
from sacrebleu.metrics import BLEU, CHRF

PROGRAM = Path(__file__).parents[2] / "build" / "release" / "headway"
WORDS = [
    *["the", "The", "cat", "sat", "Straße", "STRASSE", "it's", "well-known", "U.S.", "e.g.,"],
    *["3.14", "1,000", "5-", "10-12", "7.", ",5", "...", ".,.", "$5", "50%", "a/b", "(x)", "[y]"],
    *["&quot;", "&amp;", "&amp;lt;", "&amp;quot;", "&gt;", "<skipped>", "<skip<skipped>ped>"],
    *["„ja“", "«oui»", "—", "…", "¿qué?", "€", "°C", "½", "٣.٤", "Ⅷ.", "日本語。", "、", "🙂"],
    *["İstanbul", "ΟΔΟΣ", "ΟΔΟΣ.", "Σ", "ΑΣ'Α", "ǅ", "ẞ", "é", "e\u0301", "\u200b", "\ufeff"],
]
SPACES = [" "] * 12 + ["", "", "  ", "\t", "\r", "\x0b", "\x1c", "\x85", "\xa0", "\u2028", "\u3000"]


def sentence(dice, like=None):
    if like is None:
        return [dice.choice(WORDS) + dice.choice(SPACES) for _ in range(dice.randrange(16))]
    changed = [part if dice.random() < 0.85 else dice.choice(WORDS) + " " for part in like]
    return changed[: len(changed) - dice.randrange(3)]


def corpus(seed, lines, references):
    dice = random.Random(seed)
    outputs = [sentence(dice) for _ in range(lines)]
    streams = [outputs] + [[sentence(dice, one) for one in outputs] for _ in range(references)]
    # At the start of a file, U+FEFF would be a byte-order mark.
    return [["".join(one).lstrip("\ufeff") for one in stream] for stream in streams]


def score(folder, streams, *arguments):
    paths = [folder / f"{i}.txt" for i in range(len(streams))]
    for path, lines in zip(paths, streams, strict=True):
        path.write_bytes("".join(line + "\n" for line in lines).encode())
    command = [PROGRAM, "score", *arguments, paths[0], "--json"]
    command += [f"--reference={path}" for path in paths[1:]]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def without_version(signature):
    return str(signature).partition("|version")[0]


# Corpora of a line or two reach the smoothing, and the orders that have no n-gram.
CORPORA = [(0, 600, 1), (1, 600, 3)] + [(seed, 1 + seed % 2, 1 + seed % 3) for seed in range(2, 60)]


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("tokenize", ["13a", "intl", "zh", "char", "none"])
def test_bleu(tmp_path, tokenize, lower):
    for shape in CORPORA:
        streams = corpus(*shape)
        oracle = BLEU(tokenize=tokenize, lowercase=lower, force=True)
        expected = oracle.corpus_score(streams[0], streams[1:])
        found = score(tmp_path, streams, "bleu", "--tokenize", tokenize, *["--lowercase"] * lower)
        assert found["score"] == pytest.approx(expected.score, abs=1e-9), shape
        assert found["precisions"] == pytest.approx(expected.precisions, abs=1e-9), shape
        assert found["output_length"] == expected.sys_len, shape
        assert found["reference_length"] == expected.ref_len, shape
        assert without_version(found["signature"]) == without_version(oracle.get_signature())


@pytest.mark.parametrize("lower", [False, True])
def test_chrf(tmp_path, lower):
    for shape in CORPORA:
        streams = corpus(*shape)
        oracle = CHRF(lowercase=lower)
        expected = oracle.corpus_score(streams[0], streams[1:])
        found = score(tmp_path, streams, "chrf", *["--lowercase"] * lower)
        assert found["score"] == pytest.approx(expected.score, abs=1e-9), shape
        assert without_version(found["signature"]) == without_version(oracle.get_signature())
