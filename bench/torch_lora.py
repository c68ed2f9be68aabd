"""Teaches a chat model with PEFT for some seconds, and prints its speed and its peak memory."""

import argparse
import json
import random
import resource
import time
from collections.abc import Iterator
from pathlib import Path

import peft
import torch
import transformers

# Its tokens, and where the reply begins.
Example = tuple[list[int], int]
BATCHES_SORTED_TOGETHER = 50


def read_examples(source: Path, chats: Path) -> list[Example]:
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(source)
    examples = []
    for line in chats.read_text().splitlines():
        *asked, reply = json.loads(line)["messages"]
        text = tokenizer.apply_chat_template(asked, add_generation_prompt=True, tokenize=False)
        prompt, answer = tokenizer([text, reply["content"] + tokenizer.eos_token]).input_ids
        examples.append((prompt + answer, len(prompt)))
    return examples


def batches_of(examples: list[Example], size: int) -> Iterator[list[Example]]:
    """Of like lengths, and in a random order."""
    dice, run = random.Random(1), size * BATCHES_SORTED_TOGETHER
    while True:
        dice.shuffle(examples)
        batches = []
        for start in range(0, len(examples), run):
            alike = sorted(examples[start : start + run], key=lambda example: len(example[0]))
            batches += [alike[i : i + size] for i in range(0, len(alike), size)]
        dice.shuffle(batches)
        yield from batches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("source", "chats", "out"):
        parser.add_argument(name, type=Path)
    for name in ("rank", "batch", "threads"):
        parser.add_argument(f"--{name}", type=int, required=True)
    for name in ("lr", "seconds"):
        parser.add_argument(f"--{name}", type=float, required=True)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(1)
    batches = batches_of(read_examples(options.source, options.chats), options.batch)
    base = transformers.AutoModelForCausalLM.from_pretrained(options.source, dtype=torch.float32)
    settings = peft.LoraConfig(r=options.rank, lora_alpha=16, target_modules="all-linear")
    model = peft.get_peft_model(base, settings).train()
    learned = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(learned, betas=(0.9, 0.99), weight_decay=0.01, fused=True)

    start, steps, tokens = time.perf_counter(), 0, 0
    while (done := (time.perf_counter() - start) / options.seconds) < 1:
        optimizer.param_groups[0]["lr"] = options.lr * min(done / 0.05, (1 - done) / 0.95)
        batch = next(batches)
        # Padding comes last, so causal attention needs no mask for it.
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(own) for own, _ in batch], True)
        scored = torch.zeros_like(ids[:, 1:], dtype=torch.bool)
        for row, (own, first) in enumerate(batch):
            scored[row, first - 1 : len(own) - 1] = True
            tokens += len(own) - 1
        # Unlike transformers' own loss, this runs the head only on the replies.
        final = base.model(ids[:, :-1], use_cache=False).last_hidden_state
        loss = torch.nn.functional.cross_entropy(base.lm_head(final[scored]), ids[:, 1:][scored])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(learned, 1)
        optimizer.step()
        optimizer.zero_grad()
        steps += 1
    seconds = time.perf_counter() - start
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model.save_pretrained(options.out)
    result = {"steps": steps, "tokens": tokens, "train_seconds": seconds}
    print(json.dumps(result | {"peak_memory_bytes": peak}))


if __name__ == "__main__":
    main()
