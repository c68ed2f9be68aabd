"""llama.cpp's library, which pip compiles for this machine, on a Llama from Hugging Face."""

import ctypes
import json
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np

FILE_TYPES = {"bf16": "BF16", "f16": "F16", "q8": "Q8_0", "q4": "Q4_0"}
QUIET = llama_cpp.llama_log_callback(lambda *_: None)


def tensors_of(file: Path) -> dict[str, Any]:
    """In float32, from bfloat16, which NumPy lacks."""
    contents = file.read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    tensors = {}
    for name, entry in json.loads(contents[8:start]).items():
        if name != "__metadata__":
            first, last = entry["data_offsets"]
            bits = np.frombuffer(contents, np.uint16, (last - first) // 2, start + first)
            tensors[name] = (bits.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
    return tensors


def write_gguf(source: Path, out: Path) -> None:
    """In float32, with no tokenizer: both sides are given ids."""
    config = json.loads((source / "config.json").read_text())
    width, heads = config["hidden_size"], config["num_attention_heads"]
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in tensors_of(source / "model.safetensors").items():
        rows = np.arange(len(values))
        if "q_proj" in name or "k_proj" in name:  # llama.cpp turns neighbouring channels together
            rows = rows.reshape(-1, 2, width // heads // 2).transpose(0, 2, 1).ravel()
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values[rows])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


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
