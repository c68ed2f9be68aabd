"""What the comparisons with transformers have in common."""

import functools
import json
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download

BUILD = Path(__file__).parents[2] / "build" / "release"
DATA = Path(__file__).parents[3] / "shared" / "data"

AWKWARD = [
    *["it's", "I'LL", "we’re", "'ve", "don't", "3.14", "1234567", "½", "Ⅷ", "٣٤", "x²", "a_b"],
    *["$5", "é", "e\u0301", "Å", "ǅ", "İstanbul", "ΟΔΟΣ", "Straße", "ẞ", "ﬁne", "Ｆｕｌｌ", "ｶﾞ"],
    *["™", "…", "日本語。", "한국어", "\u1112\u1161\u11ab", "ไทย", "हिन्दी", "עברית", "العربية"],
    *["𠀀", "𝔘𝔫𝔦", "🙂", "👩‍👩‍👧", "🇩🇪", "❤️", "\u200b", "\u200d", "\ufeff", "\ufffd", "\xad"],
    *["\x01", "\x7f", "\ue000", "«oui»", "—", "¿qué?", "##ing", "▁", "<b>", "[x]", "a" * 120],
    *["the", "The", "!!!", "<|endoftext|>", "[MASK]", "[SEP]", "[sep]", "</s>", "<extra_id_0>"],
]
GAPS = [" "] * 8 + ["", "", "", "  ", "\t", "\n", "\n\n", " \n", "\r\n", "\xa0", "\u2028", "\u3000"]


def awkward_texts(count, more=()):
    dice, words = random.Random(1), [*AWKWARD, *more]
    mixed = [
        "".join(dice.choice(GAPS) + dice.choice(words) for _ in range(dice.randrange(8)))
        + dice.choice(GAPS)
        for _ in range(count)
    ]
    return words + GAPS + mixed


def data_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"there is no {DATA / name}")
    return DATA / name


@functools.cache
def download(name):
    patterns = ["*.json", "*.txt", "*.model", "model.safetensors"]
    return snapshot_download(
        name, allow_patterns=patterns, ignore_patterns=["onnx/*", "openvino/*", "coreml/*"]
    )


def headway(*arguments):
    command = [BUILD / "headway", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def ask(folder, model, **request):
    (folder / "request.json").write_text(json.dumps(request))
    subprocess.run([BUILD / "parity_dump", folder, model], check=True)
    return json.loads((folder / "ids.json").read_text())


def logits_of(model, folder, tokens, source):
    ask(folder, model, texts=[], tokens=tokens, source=source)
    return torch.from_numpy(np.fromfile(folder / "logits.f32", np.float32)).view(len(tokens), -1)


def check_equal_ids(name, model, folder, texts, expected):
    ours = ask(folder, model, texts=texts)
    for text, own, theirs in zip(texts, ours, expected, strict=True):
        assert own == theirs, ascii(text[:200])
    print(f"{name}: {sum(map(len, ours))} tokens are equal")
