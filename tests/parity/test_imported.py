"""Imported public models against `transformers`. They are downloaded on first use."""

import csv
import functools
import gzip
import json
import random
import re
import string
from collections import Counter

import pytest
import torch
import transformers
from imports import awkward_texts, check_equal_ids, data_file, download, headway, logits_of

GPT2, T5, BERT = "openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-uncased"
FLAN, DISTILBERT = "google/flan-t5-small", "distilbert/distilbert-base-uncased"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ANSWERS = "distilbert/distilbert-base-cased-distilled-squad"
ROBERTA, XLM_R = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    @functools.cache
    def folder_of(name):
        folder = tmp_path_factory.mktemp("model")
        headway("import", download(name), "--out", folder)
        return folder

    return folder_of


def tokenizer_of(name):
    return transformers.AutoTokenizer.from_pretrained(download(name))


def check_ids(name, model, folder, texts):
    expected = tokenizer_of(name)(texts, add_special_tokens=False).input_ids
    check_equal_ids(name, model, folder, texts, expected)


@pytest.mark.parametrize("name", [GPT2, T5, BERT, ANSWERS, ROBERTA, XLM_R, MULTILINGUAL])
def test_ids_of_wikitext(name, imported, tmp_path):
    texts = [data_file(f"wikitext2/wiki.{part}.raw").read_text() for part in ("valid", "test")]
    check_ids(name, imported(name), tmp_path, [*"".join(texts).splitlines(True), texts[0][:50000]])


@pytest.mark.parametrize("name", [GPT2, T5, BERT, ANSWERS, ROBERTA, XLM_R, MULTILINGUAL])
def test_ids_of_awkward_text(name, imported, tmp_path):
    check_ids(name, imported(name), tmp_path, awkward_texts(5000))


# Long enough to reach the last of T5's buckets.
FIRST = "The river rose in the night, and by morning 27 houses stood in water. " * 9
SECOND = "Nobody was hurt, although the bridge was closed for a week. " * 12


@pytest.mark.parametrize("name", [T5, FLAN, BERT, DISTILBERT, ROBERTA, XLM_R])
@torch.no_grad()
def test_logits(name, imported, tmp_path):
    tokenizer, source = tokenizer_of(name), download(name)
    if name in (T5, FLAN):
        read, tokens = tokenizer(FIRST).input_ids, [0, *tokenizer(SECOND).input_ids]
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(source)
        expected = model(torch.tensor([read]), decoder_input_ids=torch.tensor([tokens]))
    else:
        pair = tokenizer(FIRST.replace("night", tokenizer.mask_token), SECOND, return_tensors="pt")
        tokens = read = pair.input_ids[0].tolist()
        expected = transformers.AutoModelForMaskedLM.from_pretrained(source)(**pair)
    ours = logits_of(imported(name), tmp_path, tokens, read)
    assert ours.shape[1] >= len(tokenizer)  # T5's table is padded beyond its tokenizer
    gap = (ours - expected.logits[0, :, : ours.shape[1]]).abs().max()
    print(f"{name}: logits differ by at most {gap:.1e}")
    assert gap < 1e-3


@torch.no_grad()
def test_logits_of_gpt2(imported, tmp_path):
    """They reach 300, and at some positions float32 shifts them all by over 1e-3, in PyTorch too.

    So the worst position is judged by its log-probabilities, which no such shift changes.
    """
    tokens = tokenizer_of(GPT2)(FIRST).input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(download(GPT2))
    theirs = model(torch.tensor([tokens])).logits[0].double()
    exact = model.double()(torch.tensor([tokens])).logits[0]
    ours = logits_of(imported(GPT2), tmp_path, tokens, tokens).double()

    def gaps(what, one, other):
        each = (one - other).abs().amax(1)
        print(
            f"{GPT2}: {what} differ by {each.median():.1e} at the median, {each.max():.1e} at most"
        )
        return each

    gaps("the logits of transformers in float32 and float64", theirs, exact)
    assert gaps("logits", ours, theirs).median() < 1e-3
    assert gaps("log-probabilities", ours.log_softmax(1), exact.log_softmax(1)).max() < 1e-3


@torch.no_grad()
def test_sentiment(imported):
    path = data_file("sst2/dev.tsv")
    rows = list(csv.DictReader(path.open(), delimiter="\t", quoting=csv.QUOTE_NONE))
    tokenizer = tokenizer_of(SENTIMENT)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(download(SENTIMENT))
    rows.sort(key=lambda row: len(row["sentence"]))
    right = 0
    for first in range(0, len(rows), 32):
        some = rows[first : first + 32]
        batch = tokenizer([row["sentence"] for row in some], padding=True, return_tensors="pt")
        labels = torch.tensor([int(row["label"]) for row in some])
        right += int((model(**batch).logits.argmax(1) == labels).sum())
    ours = headway("eval", imported(SENTIMENT), "--task", "sst2", path)["metrics"]["accuracy"]
    print(f"SST-2: {ours['value']:.2f}, and transformers {100 * right / len(rows):.2f}")
    assert ours["value"] == pytest.approx(100 * right / len(rows))


def best_span(model, tokenizer, question, passage):
    """The greatest sum of a start's and an end's logit, over windows, of at most 30 tokens."""
    windows = tokenizer(
        question.strip(),
        passage,
        truncation="only_second",
        max_length=384,
        stride=128,
        return_overflowing_tokens=True,
    )
    found = []
    for window in windows.encodings:
        output = model(torch.tensor([window.ids]))
        inside = [i for i, part in enumerate(window.sequence_ids) if part == 1]
        sums = output.start_logits[0, inside, None] + output.end_logits[0, None, inside]
        sums[torch.ones_like(sums).triu().tril(29) == 0] = -torch.inf
        start, end = divmod(int(sums.argmax()), len(inside))
        text = passage[window.offsets[inside[start]][0] : window.offsets[inside[end]][1]]
        found.append((float(sums.max()), text))
    return max(found)[1]


def words_of(answer):
    bare = "".join(c for c in answer.lower() if c not in string.punctuation)
    return re.sub(r"\b(an?|the)\b", " ", bare).split()


def exact_match(truth, answer):
    return words_of(truth) == words_of(answer)


def token_f1(truth, answer):
    wanted, given = Counter(words_of(truth)), Counter(words_of(answer))
    return 2 * (wanted & given).total() / max(wanted.total() + given.total(), 1)


@torch.no_grad()
def test_answers(imported, tmp_path):
    with gzip.open(data_file("squad/dev-v1.1.json.gz")) as file:
        passages = [each for article in json.load(file)["data"] for each in article["paragraphs"]]
    every = [{**passage, "qas": [each]} for passage in passages for each in passage["qas"]]
    chosen = random.Random(1).sample(every, 500)
    (tmp_path / "squad.json").write_text(json.dumps({"data": [{"paragraphs": chosen}]}))
    tokenizer = tokenizer_of(ANSWERS)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(download(ANSWERS))
    scores = {"exact_match": 0.0, "token_f1": 0.0}
    for passage in chosen:
        (question,) = passage["qas"]
        answer = best_span(model, tokenizer, question["question"], passage["context"])
        for name, compare in (("exact_match", exact_match), ("token_f1", token_f1)):
            best = max(compare(each["text"], answer) for each in question["answers"])
            scores[name] += 100 * best / len(chosen)
    ours = headway("eval", imported(ANSWERS), "--task", "squad", tmp_path / "squad.json")
    assert ours["windowed"] > 0
    for name, theirs in scores.items():
        print(f"SQuAD {name}: {ours['metrics'][name]['value']:.2f}, and transformers {theirs:.2f}")
        assert ours["metrics"][name]["value"] == pytest.approx(theirs)
