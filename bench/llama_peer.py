"""llama.cpp's library, which pip compiles for this machine, on a GGUF file."""

import ctypes
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

FILE_TYPES = {"bf16": "BF16", "f16": "F16", "q8": "Q8_0", "q4": "Q4_0"}
QUIET = llama_cpp.llama_log_callback(lambda *_: None)


def convert(full: Path, weights: str) -> Path:
    """By llama.cpp's own quantiser."""
    llama_cpp.llama_log_set(QUIET, None)
    out = full.with_stem(f"{full.stem}-{weights}")
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{FILE_TYPES[weights]}")
    if not out.exists() and llama_cpp.llama_model_quantize(
        bytes(full), bytes(out), ctypes.byref(settings)
    ):
        raise RuntimeError(f"llama.cpp could not write {out}")
    return out


class LlamaCpp:
    def __init__(self, file: Path, threads: int, flash: bool, rows: int = 1) -> None:
        llama_cpp.llama_log_set(QUIET, None)
        llama_cpp.llama_backend_init()
        usual = llama_cpp.llama_model_default_params()
        self.model = llama_cpp.llama_model_load_from_file(bytes(file), usual)
        if not self.model:
            raise RuntimeError(f"llama.cpp could not load {file}")
        self.vocab = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(self.model))
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_seq_max = 512 * rows, rows
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = int(flash)
        self.context = llama_cpp.llama_init_from_model(self.model, settings)
        self.batch = llama_cpp.llama_batch_init(512, 0, 1)

    def close(self) -> None:
        llama_cpp.llama_batch_free(self.batch)
        llama_cpp.llama_free(self.context)
        llama_cpp.llama_model_free(self.model)

    def feed(self, rows: list[list[int]], position: int = 0, all_logits: bool = False) -> Any:
        """The logits after each row, or after every token. They last until the next call."""
        if position == 0:
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)
        batch, count = self.batch, 0
        for number, row in enumerate(rows):
            for offset, token in enumerate(row):
                batch.token[count], batch.pos[count] = token, position + offset
                batch.n_seq_id[count], batch.seq_id[count][0] = 1, number
                batch.logits[count] = all_logits or offset == len(row) - 1
                count += 1
        batch.n_tokens = count
        if llama_cpp.llama_decode(self.context, batch):
            raise RuntimeError("llama.cpp could not decode")
        shape = (count if all_logits else len(rows), self.vocab)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self.context), shape)

    def generate(self, prompts: list[list[int]], tokens: int) -> None:
        """Greedily, from prompts of one length."""
        position = 0
        for _ in range(tokens):
            chosen = self.feed(prompts, position).argmax(axis=1)
            position += len(prompts[0])
            prompts = [[int(token)] for token in chosen]
