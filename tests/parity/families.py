"""Small models of the Llama family with random weights, each with a tokenizer of its kind."""

import json
from pathlib import Path

import torch
import transformers
from imports import AWKWARD, headway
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


def save_random(automatic, config, tokenizer, folder, settle=None):
    """Into `folder`/hub, and imported as `folder`/model. Gives transformers' model."""
    torch.manual_seed(1)
    model = automatic.from_config(config).eval()
    for weight in model.parameters():
        # Large enough that every gain, bias and position matters.
        weight.data = (weight.data + 0.2 * torch.randn_like(weight)).bfloat16().float()
    if settle:
        settle(model)
    model.save_pretrained(folder / "hub", max_shard_size="200KB")
    tokenizer.save_pretrained(folder / "hub")
    headway("import", folder / "hub", "--out", folder / "model")
    return model


def save_family(name, folder, width=48, hidden=80):
    """Gives transformers' model and tokenizer."""
    kind, make_tokenizer, own = FAMILIES[name]
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=make_tokenizer(), bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )
    sizes = {
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_hidden_layers": 2,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        "vocab_size": len(tokenizer),
    }
    config = transformers.AutoConfig.for_model(kind, **sizes | own, bos_token_id=1, eos_token_id=2)
    return save_random(transformers.AutoModelForCausalLM, config, tokenizer, folder), tokenizer


def write_chats(file, count=24):
    """Of the README's lines, two to each beginning. Gives their messages."""
    lines = [line.strip() for line in TEXT.splitlines() if len(line) > 90][: count // 2]
    chats = [
        [
            {"role": "user", "content": f"{line[:70]} {question}"},
            {"role": "assistant", "content": line[70 + i : 85].strip()},
        ]
        for line in lines
        for i, question in enumerate(["And then?", "What next?"])
    ]
    file.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    return chats


def teach(folder, rate=0.003):
    """Makes `mine` of `model`. It is validated on its own chats, so the last weights are kept."""
    chats = folder / "chats.jsonl"
    write_chats(chats)
    result = headway(
        *("train", chats, "--valid", chats, "--from", folder / "model", "--out", folder / "mine"),
        *("--steps", 6, "--lora", 4, "--lr", rate),
    )
    assert result["best_step"] == 6
    return folder / "mine"
