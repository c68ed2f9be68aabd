"""Marian's translators against `transformers`, on small models with random weights."""

import json
import subprocess

import pytest
import sentencepiece
import torch
import transformers
from families import TEXT, save_random
from imports import BUILD, ask, awkward_texts, headway, logits_of
from safetensors.torch import load_file, save_file
from test_exports import both_exports, check_close

Seq2Seq = transformers.AutoModelForSeq2SeqLM
WORDS = [word for word in TEXT.split() if word.isalpha() and word.islower()]
SENTENCES = [" ".join(WORDS[first : first + 6]) for first in range(0, 240, 6)]


def make_tokenizer(folder):
    """As in OPUS-MT, the ids are those of neither SentencePiece model, and the padding is last."""
    pieces = {">>fra<<"}
    for side, text in (("source", TEXT), ("target", TEXT[::-1])):
        with (folder / f"{side}.spm").open("wb") as file:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(text.splitlines()),
                model_writer=file,
                vocab_size=300,
                minloglevel=2,
            )
        cutter = sentencepiece.SentencePieceProcessor(str(folder / f"{side}.spm"))
        pieces |= set(map(cutter.id_to_piece, range(3, 290)))
    tokens = ["</s>", "<unk>", *sorted(pieces), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    return transformers.MarianTokenizer(*files, source_lang="en", target_lang="de")


@pytest.fixture(scope="module")
def marian(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marian")
    tokenizer = make_tokenizer(folder)
    pad = len(tokenizer) - 1
    config = transformers.MarianConfig(
        **{"vocab_size": len(tokenizer), "d_model": 32, "encoder_layers": 2, "decoder_layers": 3},
        **{"encoder_attention_heads": 2, "decoder_attention_heads": 4, "scale_embedding": True},
        **{"encoder_ffn_dim": 64, "decoder_ffn_dim": 48, "activation_function": "swish"},
        **{"pad_token_id": pad, "decoder_start_token_id": pad, "max_position_embeddings": 256},
    )

    def settle(model):
        """The positions are no weights, and an output has to end."""
        for stack in (model.model.encoder, model.model.decoder):
            stack.embed_positions.weight.data = stack.embed_positions.create_weight()
        model.final_logits_bias.normal_(0, 0.3)[0, 0] = 1.5
        model.generation_config.update(
            bad_words_ids=[[pad]], max_length=256, num_beams=4, renormalize_logits=True
        )

    return folder, save_random(Seq2Seq, config, tokenizer, folder, settle), tokenizer


def test_ids(marian):
    folder, _, tokenizer = marian
    texts = [*TEXT.splitlines(), *awkward_texts(300), ">>fra<< the model", ">>xyz<<model"]
    for side, key in (("text", False), ("text_target", True)):
        expected = tokenizer(**{side: texts}, add_special_tokens=False).input_ids
        assert ask(folder, folder / "model", texts=texts, is_target=key) == expected


@torch.no_grad()
def check_logits(name, folder, ours, theirs, tokenizer):
    source = tokenizer(TEXT[:400]).input_ids
    tokens = [tokenizer.pad_token_id, *tokenizer(text_target=TEXT[400:0:-3]).input_ids]
    expected = theirs(input_ids=torch.tensor([source]), decoder_input_ids=torch.tensor([tokens]))
    check_close(name, logits_of(ours, folder, tokens, source), expected.logits[0])


def test_log_probabilities(marian):
    folder, model, tokenizer = marian
    check_logits("marian", folder, folder / "model", model, tokenizer)


def test_greedy_output(marian):
    folder, model, tokenizer = marian
    lines = [*SENTENCES, ">>fra<< " + SENTENCES[0]]
    command = [BUILD / "headway", "translate", folder / "model", "--beam", "1", "--json"]
    done = subprocess.run(
        command, input="\n".join(lines), check=True, capture_output=True, text=True
    )
    outputs = json.loads(done.stdout)["outputs"]
    for line, ours in zip(lines, outputs, strict=True):
        read = tokenizer(line, return_tensors="pt")
        # Headway's limit on length. It never writes <unk>, nor an output that says nothing.
        ids = model.generate(
            **read,
            num_beams=1,
            max_length=read.input_ids.shape[1] + 51,
            forced_eos_token_id=None,
            suppress_tokens=[1],
            min_new_tokens=1,
        )
        assert ours["text"] == tokenizer.decode(ids[0], skip_special_tokens=True), line
    assert len({one["text"] for one in outputs}) > 10


def test_a_folder_as_opus_mt_has_it(marian, tmp_path):
    folder, model, tokenizer = marian
    model.save_pretrained(tmp_path / "hub")
    tokenizer.save_pretrained(tmp_path / "hub")
    (tmp_path / "hub" / "generation_config.json").unlink()
    config = json.loads((tmp_path / "hub" / "config.json").read_text())
    config |= {
        "_num_labels": 3,
        "add_bias_logits": False,
        "add_final_layer_norm": False,
        "classif_dropout": 0.0,
    }
    config |= {
        "bad_words_ids": [[tokenizer.pad_token_id]],
        "max_length": 512,
        "num_beams": 6,
        "bos_token_id": 0,
    }
    config |= {
        "normalize_before": False,
        "normalize_embedding": False,
        "static_position_embeddings": True,
    }
    (tmp_path / "hub" / "config.json").write_text(json.dumps(config))
    tensors = load_file(tmp_path / "hub" / "model.safetensors")
    tensors["model.decoder.embed_tokens.weight"] = tensors.pop("model.shared.weight")
    save_file(tensors, tmp_path / "hub" / "model.safetensors")
    headway("import", tmp_path / "hub", "--out", tmp_path / "model")
    check_logits("marian", folder, tmp_path / "model", model, tokenizer)


def test_adapting_and_exporting(marian):
    folder, _, tokenizer = marian
    pairs, mine = folder / "pairs.tsv", folder / "mine"
    pairs.write_text("".join(f"{line}\t{line[::-1]}\n" for line in SENTENCES))
    flags = ("--steps", 8, "--lora", 4, "--lr", 0.003, "--out", mine)
    found = headway("train", "--pairs", pairs, "--valid", pairs, "--from", folder / "model", *flags)
    assert found["valid_loss_after"] < found["valid_loss_before"]
    for model in both_exports(mine, Seq2Seq, folder / "hub"):
        check_logits("marian, adapted", folder, mine, model, tokenizer)
    again = transformers.AutoTokenizer.from_pretrained(folder / "mine-hf")
    assert again(TEXT[:500], text_target=TEXT[:500]) == tokenizer(
        TEXT[:500], text_target=TEXT[:500]
    )
    headway("import", folder / "mine-hf", "--out", folder / "back")
