"""SmolLM2 against `transformers` and `tokenizers`. It is downloaded on first use."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from imports import awkward_texts, check_equal_ids, data_file, download, headway, logits_of
from program import serving
from tokenizers import Tokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOPICS = [
    "rivers",
    "Python's lists",
    "the year 1969",
    "crème brûlée",
    "chess",
    "Tokyo",
    "sleep",
    "primes",
    "bees",
    "rain",
]
QUESTIONS = ["Tell me about {}.", "Write a poem on {}", "{}?", "List 3 facts:\n{}", "Why {}? 🙂"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("smol")
    headway("import", download(NAME), "--out", made)
    return made


@pytest.fixture(scope="module")
def tokenizer():
    """Not AutoTokenizer's, which leaves out the file's step that cuts digits apart."""
    return Tokenizer.from_file(f"{download(NAME)}/tokenizer.json")


@pytest.fixture(scope="module")
def model():
    return transformers.AutoModelForCausalLM.from_pretrained(download(NAME), dtype=torch.float32)


def test_ids(folder, tokenizer, tmp_path):
    texts = data_file("wikitext2/wiki.test.raw").read_text().splitlines(True)
    texts += awkward_texts(5000, ["<|im_end|>", "\x04", "x  12"])
    encoded = tokenizer.encode_batch(texts)
    check_equal_ids(NAME, folder, tmp_path, texts, [one.ids for one in encoded])


@torch.no_grad()
def test_log_probabilities(folder, tokenizer, model, tmp_path):
    tokens = tokenizer.encode(data_file("wikitext2/wiki.test.raw").read_text()[:4000]).ids[:512]
    ours = logits_of(folder, tmp_path, tokens, tokens).log_softmax(1)
    gap = (ours - model(torch.tensor([tokens])).logits[0].log_softmax(1)).abs().max()
    print(f"{NAME}: log-probabilities differ by at most {gap:.1e}")
    assert gap < 1e-3


@torch.no_grad()
def test_greedy_chats(folder, tokenizer, model):
    formatter = transformers.AutoTokenizer.from_pretrained(download(NAME))
    formatter.padding_side = "left"
    chats = [
        [{"role": "user", "content": ask.format(topic)}] for topic in TOPICS for ask in QUESTIONS
    ]
    with serving(folder) as server, ThreadPoolExecutor(8) as pool:
        for follow_up in ("Say that in 5 words.", "Thanks!", None):
            texts = formatter.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
            prompts = formatter.pad(
                {"input_ids": [tokenizer.encode(text).ids for text in texts]}, return_tensors="pt"
            )
            made = model.generate(**prompts, max_new_tokens=16, do_sample=False)
            expected = tokenizer.decode_batch(made[:, prompts.input_ids.shape[1] :].tolist())
            requests = [{"messages": chat, "max_tokens": 16, "temperature": 0} for chat in chats]
            replies = pool.map(lambda body: server.ask("/v1/chat/completions", body)[1], requests)
            assert [reply["choices"][0]["message"]["content"] for reply in replies] == expected
            for chat, text in zip(chats, expected, strict=True):
                chat += [
                    {"role": "assistant", "content": text},
                    {"role": "user", "content": follow_up},
                ]
