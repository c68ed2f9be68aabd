"""The Llama family against `transformers` and `tokenizers`, on small models with random weights."""

import pytest
import torch
from families import FAMILIES, MARKERS, TEXT, save_family
from imports import awkward_texts, check_equal_ids, logits_of
from program import serving


@pytest.fixture(scope="module", params=FAMILIES)
def pair(request, tmp_path_factory):
    """The name, transformers' model and tokenizer, and the folder that Headway made of them."""
    folder = tmp_path_factory.mktemp("family")
    return request.param, *save_family(request.param, folder), folder / "model"


def test_ids(pair, tmp_path):
    name, _, tokenizer, folder = pair
    texts = [*awkward_texts(2000, [*MARKERS, "<think>"]), TEXT]
    encoded = tokenizer.backend_tokenizer.encode_batch(texts, add_special_tokens=False)
    check_equal_ids(name, folder, tmp_path, texts, [one.ids for one in encoded])


@torch.no_grad()
def test_log_probabilities(pair, tmp_path):
    name, model, tokenizer, folder = pair
    tokens = tokenizer(TEXT).input_ids[:200]
    ours = logits_of(folder, tmp_path, tokens, tokens).log_softmax(1)
    gap = (ours - model(torch.tensor([tokens])).logits[0].log_softmax(1)).abs().max()
    print(f"{name}: log-probabilities differ by at most {gap:.1e}")
    assert gap < 1e-3


@torch.no_grad()
def test_greedy_chats(pair):
    """Random weights write broken characters, so log-probabilities stand for the text."""
    _, model, tokenizer, folder = pair
    lines = [line for line in TEXT.splitlines() if len(line) > 50][:50]
    assert len(lines) == 50
    with serving(folder) as server:
        for line in lines:
            turns = [("user", line[:20]), ("assistant", line[20:30]), ("user", line[30:50])]
            messages = [{"role": role, "content": content} for role, content in turns]
            prompt = tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
            )
            made = model.generate(
                **prompt,
                max_new_tokens=8,
                do_sample=False,
                pad_token_id=2,
                output_logits=True,
                return_dict_in_generate=True,
            )
            expected = [
                float(step.log_softmax(1).max()) for step in made.logits if step.argmax() != 2
            ]
            request = {"messages": messages, "max_tokens": 8, "temperature": 0, "logprobs": True}
            reply = server.ask("/v1/chat/completions", request)[1]
            assert reply["usage"]["prompt_tokens"] == prompt.input_ids.shape[1]
            ours = [token["logprob"] for token in reply["choices"][0]["logprobs"]["content"]]
            assert ours == pytest.approx(expected, abs=1e-3)
