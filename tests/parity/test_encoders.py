"""RoBERTa, XLM-R, sentence-transformers' pooling and every kind of head, on small random models."""

import csv
import json

import pytest
import torch
import transformers
from families import TEXT, save_random
from imports import awkward_texts, check_equal_ids, headway, logits_of
from safetensors.torch import load_file
from test_exports import check_close, export
from tokenizers import implementations, pre_tokenizers

Classifier = transformers.AutoModelForSequenceClassification
MARKERS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
LINES = [line for line in TEXT.splitlines() if len(line) > 50][:30]


def tokenizer_for(kind):
    if kind == "roberta":
        pairs = implementations.ByteLevelBPETokenizer()
        pairs.train_from_iterator(
            TEXT.splitlines(), 500, show_progress=False, special_tokens=MARKERS
        )
        model = json.loads(pairs.to_str())["model"]
        return transformers.RobertaTokenizer(
            vocab=model["vocab"], merges=list(map(tuple, model["merges"]))
        )
    pieces = implementations.SentencePieceUnigramTokenizer()
    pieces.pre_tokenizer = pre_tokenizers.Metaspace()
    pieces.train_from_iterator(TEXT.splitlines(), 400, False, MARKERS, unk_token="<unk>")
    return transformers.XLMRobertaTokenizer(
        vocab=list(map(tuple, json.loads(pieces.to_str())["model"]["vocab"]))
    )


def save(kind, automatic, folder, **options):
    tokenizer = tokenizer_for(kind)
    sizes = {
        "hidden_size": 32,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
        "intermediate_size": 64,
    }
    sizes |= {"max_position_embeddings": 514, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **sizes, **options)
    return save_random(automatic, config, tokenizer, folder), tokenizer


def write_rows(file, rows):
    with file.open("w") as out:
        csv.writer(out).writerows(rows)
    return file


@pytest.mark.parametrize("kind", ["roberta", "xlm-roberta"])
@torch.no_grad()
def test_an_encoder_and_its_export(kind, tmp_path):
    model, tokenizer = save(kind, transformers.AutoModelForMaskedLM, tmp_path)
    texts = awkward_texts(300, MARKERS)
    expected = tokenizer(texts, add_special_tokens=False).input_ids
    check_equal_ids(kind, tmp_path / "model", tmp_path, texts, expected)
    read = tokenizer(TEXT[:300], "It is <mask>.").input_ids
    logits = model(torch.tensor([read])).logits
    check_close(kind, logits_of(tmp_path / "model", tmp_path, read, read), logits[0])
    hub = export(tmp_path / "model", "hf")
    assert torch.equal(type(model).from_pretrained(hub).eval()(torch.tensor([read])).logits, logits)
    assert (
        transformers.AutoTokenizer.from_pretrained(hub)(TEXT[:300], "It is <mask>.").input_ids
        == read
    )


@pytest.mark.parametrize(
    ("kind", "labels", "problem"),
    [("roberta", 3, None), ("xlm-roberta", 1, None), ("roberta", 3, "multi_label_classification")],
)
@torch.no_grad()
def test_a_head_on_a_pair_of_texts(kind, labels, problem, tmp_path):
    model, tokenizer = save(kind, Classifier, tmp_path, num_labels=labels, problem_type=problem)
    pairs = list(zip(LINES[:8], LINES[8:16], strict=True))
    file = write_rows(tmp_path / "rows.csv", [("text1", "text2"), *pairs])
    ours = headway("predict", tmp_path / "model", file, *["--probabilities"] * (labels > 1))
    again = Classifier.from_pretrained(export(tmp_path / "model", "hf")).eval()
    for (first, second), own in zip(pairs, ours["predictions"], strict=True):
        read = tokenizer(first.strip(), second.strip(), return_tensors="pt")
        logits = model(**read).logits[0]
        assert torch.equal(again(**read).logits[0], logits)
        expected = logits if labels == 1 else logits.sigmoid() if problem else logits.softmax(0)
        found = [own["score"]] if labels == 1 else list(own["probabilities"].values())
        assert found == pytest.approx(expected.tolist(), abs=1e-4)


@pytest.mark.parametrize("mode", ["mean_tokens", "cls_token"])
@torch.no_grad()
def test_the_pooling_of_sentence_transformers(mode, tmp_path):
    model, tokenizer = save("xlm-roberta", transformers.AutoModel, tmp_path)
    hub, mine = tmp_path / "hub", tmp_path / "mine"
    modules = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
    listed = [
        {"path": path, "type": f"sentence_transformers.models.{name}"}
        for path, name in modules.items()
    ]
    (hub / "modules.json").write_text(json.dumps(listed))
    (hub / "1_Pooling").mkdir()
    (hub / "1_Pooling" / "config.json").write_text(json.dumps({f"pooling_mode_{mode}": True}))
    headway("import", hub, "--out", tmp_path / "model", "--overwrite")
    file = write_rows(
        tmp_path / "rows.csv", [("text", "label"), *((line, len(line) % 2) for line in LINES)]
    )
    headway(
        "finetune",
        tmp_path / "model",
        "--train",
        file,
        "--valid",
        file,
        "--freeze",
        "all",
        "--steps",
        3,
        "--out",
        mine,
    )
    head = load_file(mine / "model.safetensors")
    ours = headway("predict", mine, file)["predictions"]
    for line, own in zip(LINES, ours, strict=True):
        states = model(**tokenizer(line.strip(), return_tensors="pt")).last_hidden_state[0]
        pooled = torch.nn.functional.normalize(
            states.mean(0) if mode == "mean_tokens" else states[0], dim=0
        )
        logits = pooled * 32**0.5 @ head["task_logits.weight"] + head["task_logits.bias"]
        assert own["probability"] == pytest.approx(float(logits.softmax(0).max()), abs=1e-4)
    assert max(one["probability"] for one in ours) > 0.55
