"""GGUF exports in llama.cpp, whose library pip compiles."""

import numpy as np
import pytest
import torch
from families import FAMILIES, TEXT, save_family, teach, write_chats
from imports import ask, awkward_texts, data_file, download, headway, logits_of
from llama_cpp import Llama


def loaded(model, weights="f32", context=256):
    file = model.with_name(f"{model.name}-{weights}.gguf")
    headway("export", model, "--format", "gguf", "--weights", weights, "--out", file)
    # Its cache is float16 unless it is told otherwise.
    return Llama(str(file), n_ctx=context, logits_all=True, type_k=0, type_v=0, verbose=False)


def gap_between(model, peer, tmp_path, tokens):
    """The largest difference in a log-probability, and the mean KL divergence."""
    peer.reset()
    peer.eval(tokens)
    ours = logits_of(model, tmp_path, tokens, tokens).log_softmax(1)
    theirs = torch.from_numpy(np.array(peer.scores[: len(tokens)])).log_softmax(1)
    return float((ours - theirs).abs().max()), float((ours.exp() * (ours - theirs)).sum(1).mean())


def check_ids(model, peer, tmp_path, texts):
    theirs = [peer.tokenize(text.encode(), add_bos=False, special=True) for text in texts]
    for text, own, other in zip(texts, ask(tmp_path, model, texts=texts), theirs, strict=True):
        assert own == other, ascii(text[:200])


def check_chats(model, peer, chats):
    """The template is the file's, and the reply has to end by itself."""
    for chat in chats:
        ours = headway(
            "chat", model, "--prompt", chat[0]["content"], "--temperature", 0, "--tokens", 60
        )
        theirs = peer.create_chat_completion(
            chat[:1], temperature=0, max_tokens=60, repeat_penalty=1
        )
        assert theirs["usage"]["prompt_tokens"] == ours["prompt_tokens"]
        assert theirs["choices"][0]["message"]["content"] == ours["text"]
        assert (theirs["choices"][0]["finish_reason"], ours["finish_reason"]) == (
            "stop",
            "end_of_document",
        )


@pytest.mark.parametrize("name", FAMILIES)
def test_the_llama_family(name, tmp_path):
    _, tokenizer = save_family(name, tmp_path, 96, 128)
    mine = teach(tmp_path)
    peer = loaded(mine)
    windowed = "sliding_window" in FAMILIES[name][2]
    gap, _ = gap_between(mine, peer, tmp_path, tokenizer(TEXT).input_ids[: 20 if windowed else 200])
    print(f"{name}: llama.cpp's log-probabilities differ by at most {gap:.1e}")
    assert gap < 1e-3
    check_ids(mine, peer, tmp_path, [line for line in TEXT.splitlines(True) if line[0] != " "])


@pytest.mark.parametrize("kind", ["bpe", "bytes"])
def test_gpt2_that_was_trained_here(kind, tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    headway(
        *("train", tmp_path / "text.txt", "--arch", "gpt2", "--set", "width=64", "--steps", 20),
        *("--tokenizer", kind, "--context", 160, "--batch", 2, "--out", tmp_path / "model"),
    )
    file, mine = tmp_path / "chats.jsonl", tmp_path / "mine"
    chats = write_chats(file, 6)
    headway(
        "train",
        file,
        "--valid",
        file,
        "--from",
        tmp_path / "model",
        "--out",
        mine,
        "--steps",
        200,
        "--lr",
        0.003,
    )
    peer = loaded(mine, context=160)
    check_ids(mine, peer, tmp_path, TEXT.splitlines(True))
    check_chats(mine, peer, chats)


def test_smollm(tmp_path):
    headway("import", download("HuggingFaceTB/SmolLM2-135M-Instruct"), "--out", tmp_path / "model")
    mine = teach(tmp_path, 0.001)
    peer = loaded(mine)
    prose = data_file("wikitext2/wiki.valid.raw").read_text()[:100_000]
    check_ids(mine, peer, tmp_path, [*prose.splitlines(True), *awkward_texts(0, ["<|im_end|>"])])
    questions = ["What is the capital of France?", "Say hello in German.", "What is 12 + 30?"]
    check_chats(mine, peer, [[{"role": "user", "content": question}] for question in questions])
    tokens = ask(tmp_path, mine, texts=[prose])[0][:200]
    gap, _ = gap_between(mine, peer, tmp_path, tokens)
    print(f"SmolLM2: llama.cpp's log-probabilities differ by at most {gap:.1e}")
    assert gap < 1e-3
    for weights, most in (("bf16", 0.002), ("q8", 0.01), ("q4", 0.4)):
        _, divergence = gap_between(mine, loaded(mine, weights), tmp_path, tokens)
        print(f"SmolLM2: llama.cpp's divergence at {weights} is {divergence:.4f}")
        assert divergence < most
