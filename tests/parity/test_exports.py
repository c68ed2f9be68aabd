"""Adapters and exports against PEFT and `transformers`, on small models with random weights."""

import csv
import json

import peft
import pytest
import torch
import transformers
from families import FAMILIES, MARKERS, TEXT, save_family, save_random, teach, write_chats
from imports import ask, awkward_texts, headway, logits_of
from safetensors.torch import load_file
from tokenizers import Tokenizer, implementations, pre_tokenizers

CausalLM = transformers.AutoModelForCausalLM


def export(model, kind):
    out = model.with_name(f"{model.name}-{kind}")
    headway("export", model, "--format", kind, "--out", out)
    return out


def both_exports(mine, automatic, base, **options):
    """As `transformers` and PEFT load them."""
    merged, found = automatic.from_pretrained(export(mine, "hf"), output_loading_info=True)
    assert not found["missing_keys"]
    adapted = peft.PeftModel.from_pretrained(
        automatic.from_pretrained(base, **options), export(mine, "peft")
    )
    return merged.eval(), adapted.eval()


def check_close(name, ours, theirs):
    gap = (ours.log_softmax(-1) - theirs.log_softmax(-1)).abs().max()
    print(f"{name}: log-probabilities differ by at most {gap:.1e}")
    assert gap < 1e-3


def check_tokenizer(model, hub, tmp_path, texts):
    found = Tokenizer.from_file(str(hub / "tokenizer.json")).encode_batch(
        texts, add_special_tokens=False
    )
    assert ask(tmp_path, model, texts=texts) == [one.ids for one in found]


@pytest.mark.parametrize("name", FAMILIES)
@torch.no_grad()
def test_the_llama_family(name, tmp_path):
    base, tokenizer = save_family(name, tmp_path, 96, 128)
    mine = teach(tmp_path)
    tokens = tokenizer(TEXT).input_ids[:200]
    ours = logits_of(mine, tmp_path, tokens, tokens)
    assert (ours - base(torch.tensor([tokens])).logits[0]).abs().max() > 0.1
    for model in both_exports(mine, CausalLM, tmp_path / "hub"):
        check_close(name, ours, model(torch.tensor([tokens])).logits[0])
    check_tokenizer(mine, tmp_path / "mine-hf", tmp_path, awkward_texts(200, [*MARKERS, "<think>"]))
    chat = write_chats(tmp_path / "chats.jsonl")[0]
    again = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path / "mine-hf")
    assert again.apply_chat_template(chat) == tokenizer.apply_chat_template(chat)
    assert again(TEXT).input_ids == tokenizer(TEXT).input_ids


@pytest.mark.parametrize("kind", ["bpe", "chars"])
@torch.no_grad()
def test_gpt2_that_was_trained_here(kind, tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    headway(
        *("train", tmp_path / "text.txt", "--arch", "gpt2", "--set", "width=32", "--steps", 20),
        *("--tokenizer", kind, "--context", 160, "--batch", 2, "--out", tmp_path / "model"),
    )
    mine = teach(tmp_path)
    tokens = ask(tmp_path, mine, texts=[TEXT])[0][:160]
    for model in both_exports(mine, CausalLM, export(tmp_path / "model", "hf")):
        check_close(
            "gpt2",
            logits_of(mine, tmp_path, tokens, tokens),
            model(torch.tensor([tokens])).logits[0],
        )
    texts = [text for text in [TEXT, *awkward_texts(500)] if "▁" not in text and "<|" not in text]
    check_tokenizer(mine, tmp_path / "mine-hf", tmp_path, texts)
    assert (
        transformers.AutoTokenizer.from_pretrained(tmp_path / "mine-hf")(TEXT).input_ids[:160]
        == tokens
    )


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
@torch.no_grad()
def test_an_encoder_and_a_classifier_of_it(kind, tmp_path):
    pieces = implementations.BertWordPieceTokenizer()
    pieces.train_from_iterator(TEXT.splitlines(), 600, show_progress=False)
    tokenizer = transformers.BertTokenizer(vocab=pieces.get_vocab())
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
    sizes["intermediate_size" if kind == "bert" else "hidden_dim"] = 64
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **sizes)
    base = save_random(transformers.AutoModelForMaskedLM, config, tokenizer, tmp_path)
    read = tokenizer(TEXT[:300], return_tensors="pt").input_ids
    again = transformers.AutoModelForMaskedLM.from_pretrained(export(tmp_path / "model", "hf"))
    assert torch.equal(again.eval()(read).logits, base(read).logits)
    check_tokenizer(tmp_path / "model", tmp_path / "model-hf", tmp_path, awkward_texts(200))

    lines = [line for line in TEXT.splitlines() if len(line) > 50][:30]
    with (tmp_path / "rows.csv").open("w") as file:
        csv.writer(file).writerows(
            [["text", "label"], *([line, "abc"[len(line) % 3]] for line in lines)]
        )
    headway(
        *("finetune", tmp_path / "model", "--train", tmp_path / "rows.csv"),
        *("--out", tmp_path / "mine", "--steps", 6, "--lora", 4),
    )
    ours = headway("predict", tmp_path / "mine", tmp_path / "rows.csv")["predictions"]
    automatic = transformers.AutoModelForSequenceClassification
    merged, adapted = both_exports(tmp_path / "mine", automatic, tmp_path / "hub", num_labels=3)
    exported = transformers.AutoTokenizer.from_pretrained(tmp_path / "mine-hf")
    for line, own in zip(lines, ours, strict=True):
        for model in (merged, adapted):
            chances = model(exported(line, return_tensors="pt").input_ids).logits[0].softmax(0)
            assert merged.config.id2label[int(chances.argmax())] == own["prediction"]
            assert float(chances.max()) == pytest.approx(own["probability"], abs=1e-4)


@pytest.mark.parametrize("gated", [False, True])
@torch.no_grad()
def test_t5(gated, tmp_path):
    pieces = implementations.SentencePieceUnigramTokenizer()
    pieces.pre_tokenizer = pre_tokenizers.Metaspace()
    markers = ["<pad>", "</s>", "<unk>"]
    pieces.train_from_iterator(TEXT.splitlines(), 400, False, markers, unk_token="<unk>")
    scored = [tuple(entry) for entry in json.loads(pieces.to_str())["model"]["vocab"]]
    tokenizer = transformers.T5Tokenizer(vocab=scored, extra_ids=0)
    config = transformers.T5Config(
        vocab_size=len(tokenizer),
        d_model=32,
        d_kv=16,
        d_ff=64,
        num_heads=2,
        num_layers=2,
        decoder_start_token_id=0,
        feed_forward_proj="gated-gelu" if gated else "relu",
    )
    automatic = transformers.AutoModelForSeq2SeqLM
    save_random(automatic, config, tokenizer, tmp_path)
    words = TEXT.split()
    (tmp_path / "pairs.tsv").write_text(
        "".join(f"{a} {b}\t{b} {a}\n" for a, b in zip(words[:40], words[40:80], strict=True))
    )
    mine, pairs = tmp_path / "mine", tmp_path / "pairs.tsv"
    flags = ("--steps", 6, "--lora", 4, "--lr", 0.003, "--set", "dropout=0")
    assert (
        headway(
            "train",
            "--pairs",
            pairs,
            "--valid",
            pairs,
            "--from",
            tmp_path / "model",
            "--out",
            mine,
            *flags,
        )["best_step"]
        == 6
    )
    read, tokens = tokenizer(TEXT[:200]).input_ids, [0, *tokenizer(TEXT[200:300]).input_ids]
    for model in both_exports(mine, automatic, tmp_path / "hub"):
        theirs = model(input_ids=torch.tensor([read]), decoder_input_ids=torch.tensor([tokens]))
        check_close("t5", logits_of(mine, tmp_path, tokens, read), theirs.logits[0])
    check_tokenizer(mine, tmp_path / "mine-hf", tmp_path, awkward_texts(200))
    assert (
        transformers.AutoTokenizer.from_pretrained(tmp_path / "mine-hf")(TEXT[:200]).input_ids
        == read
    )


def test_ten_steps_of_lora_agree_with_peft(tmp_path):
    """Each step has all the chats: packed for Headway, and one by one for PEFT."""
    base, tokenizer = save_family("llama 3", tmp_path, 96, 128)
    settings = peft.LoraConfig(r=4, lora_alpha=12, target_modules="all-linear")
    model = peft.get_peft_model(base, settings)
    model.save_pretrained(tmp_path / "start")
    headway("import", tmp_path / "start", "--base", tmp_path / "hub", "--out", tmp_path / "begun")
    file, mine = tmp_path / "chats.jsonl", tmp_path / "mine"
    chats = write_chats(file, 8)
    result = headway(
        *("train", file, "--valid", file, "--from", tmp_path / "begun", "--out", mine),
        *(
            "--steps",
            10,
            "--batch",
            8,
            "--batch-tokens",
            256,
            "--lr",
            1e-3,
            "--warmup",
            0,
            "--final-lr-share",
            1,
        ),
        *("--epsilon", 1e-6, "--precision", "float32"),
    )

    def mean_loss():
        total, count = 0, 0
        for chat in chats:
            ids = tokenizer.apply_chat_template(chat, tokenize=False).removesuffix("[assistant]")
            ids = tokenizer(ids, add_special_tokens=False).input_ids
            prompt = tokenizer.apply_chat_template(
                chat[:1], add_generation_prompt=True, return_dict=False
            )
            logits = model(torch.tensor([ids[:-1]])).logits[0, len(prompt) - 1 :]
            total += torch.nn.functional.cross_entropy(
                logits, torch.tensor(ids[len(prompt) :]), reduction="sum"
            )
            count += len(logits)
        return total / count

    learned = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(learned, 1e-3, (0.9, 0.99), 1e-6, 0.01)
    assert result["valid_loss_before"] == pytest.approx(mean_loss().item(), abs=1e-4)
    for _ in range(10):
        optimizer.zero_grad()
        mean_loss().backward()
        torch.nn.utils.clip_grad_norm_(learned, 1)
        optimizer.step()
    assert result["valid_loss_after"] == pytest.approx(mean_loss().item(), abs=1e-4)
    start, theirs = (
        load_file(tmp_path / "start" / "adapter_model.safetensors"),
        peft.get_peft_model_state_dict(model),
    )
    ours = load_file(export(mine, "peft") / "adapter_model.safetensors")
    assert ours.keys() == theirs.keys()
    error = max(
        float((ours[key] - theirs[key]).norm() / (theirs[key] - start[key]).norm()) for key in ours
    )
    print(f"LoRA: the changes of ten steps differ by at most {error:.1e} of their size")
    assert error < 5e-3
