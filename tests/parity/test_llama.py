"""The Llama family against `transformers` and `tokenizers`, on small models with random weights."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from imports import AWKWARD, awkward_texts, check_equal_ids, headway, logits_of
from program import serving
from tokenizers import (
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

TEXT = (Path(__file__).parents[2] / "README.md").read_text()
MARKERS = ["<unk>", "<s>", "</s>"]
PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}[{{ m.role }}] {{ m.content | trim }}{{ eos_token }}"
    "{% endfor %}[assistant]"
)


def trained(tokenizer, **options):
    trainer = trainers.BpeTrainer(
        vocab_size=900, special_tokens=MARKERS, show_progress=False, **options
    )
    tokenizer.train_from_iterator([*TEXT.splitlines(True), *AWKWARD[::2] * 3], trainer)
    return tokenizer


def with_start(tokenizer):
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def byte_pairs(digits, normalizer=None, whole_words=()):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer, tokenizer.decoder = normalizer, decoders.ByteLevel()
    split = pre_tokenizers.Split(Regex(PATTERN % digits), "isolated")
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, to_bytes])
    stored = json.loads(
        trained(tokenizer, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()).to_str()
    )
    for word in whole_words:
        stored["model"]["vocab"].setdefault(word, len(stored["model"]["vocab"]))
        stored["model"]["ignore_merges"] = True
    tokenizer = Tokenizer.from_str(json.dumps(stored))
    tokenizer.add_tokens(["<think>"])
    return tokenizer


def character_pairs(normalizer=None, pre_tokenizer=None):
    tokenizer = Tokenizer(models.BPE(byte_fallback=True, fuse_unk=True, unk_token="<unk>"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    stored = json.loads(trained(tokenizer).to_str())
    for byte in range(256):
        stored["model"]["vocab"][f"<0x{byte:02X}>"] = len(stored["model"]["vocab"])
    return with_start(Tokenizer.from_str(json.dumps(stored)))


OLDER_SPACES = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
LLAMA3_ROTARY = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR_ROTARY = {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}
FAMILIES = {
    "llama 2": ("llama", lambda: character_pairs(OLDER_SPACES), {"num_key_value_heads": 6}),
    "llama 3": (
        "llama",
        lambda: with_start(byte_pairs("{1,3}", whole_words=["Ġqu", "aaa", "123", "ing"])),
        {"rope_parameters": LLAMA3_ROTARY, "tie_word_embeddings": True},
    ),
    "llama with biases": (
        "llama",
        lambda: character_pairs(pre_tokenizer=pre_tokenizers.Metaspace(prepend_scheme="always")),
        {
            "attention_bias": True,
            "mlp_bias": True,
            "rope_parameters": LINEAR_ROTARY,
            "num_key_value_heads": 1,
        },
    ),
    "mistral": (
        "mistral",
        lambda: character_pairs(
            pre_tokenizer=pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        ),
        {"sliding_window": 20, "head_dim": 12},
    ),
    "qwen2": (
        "qwen2",
        lambda: byte_pairs("", normalizers.NFC()),
        {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1},
    ),
    "qwen3": ("qwen3", lambda: byte_pairs("", normalizers.NFC()), {"head_dim": 16}),
}


@pytest.fixture(scope="module", params=FAMILIES)
def pair(request, tmp_path_factory):
    """The name, transformers' model and tokenizer, and the folder that Headway made of them."""
    kind, make_tokenizer, own = FAMILIES[request.param]
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=make_tokenizer(), bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )
    sizes = {
        "hidden_size": 48,
        "intermediate_size": 80,
        "num_hidden_layers": 2,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        "vocab_size": len(tokenizer),
    }
    config = transformers.AutoConfig.for_model(kind, **sizes | own, bos_token_id=1, eos_token_id=2)
    torch.manual_seed(1)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for weight in model.parameters():
        # Large enough that every gain, bias and position matters.
        weight.data = (weight.data + 0.2 * torch.randn_like(weight)).bfloat16().float()
    folder = tmp_path_factory.mktemp("family")
    model.save_pretrained(folder / "hub", max_shard_size="200KB")
    tokenizer.save_pretrained(folder / "hub")
    headway("import", folder / "hub", "--out", folder / "model")
    return request.param, model, tokenizer, folder / "model"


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
