"""The Python package, against the command that it wraps."""

import json
import math
import os
import re
import runpy
import signal
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import headway
import pytest
from headway import _options
from program import BUILD, PROGRAM, ROOT, STORED, result_of

TEXT = STORED / "text.txt"
TINY = {"tokenizer": "bytes", "context": 16, "batch": 4, "set": {"width": 16, "depth": 1}}


def set_fields(result):
    return {name: value for name, value in asdict(result).items() if value not in (None, {})}


@pytest.fixture(scope="module")
def model():
    return headway.load(STORED / "language-model")


def weights_of(folder):
    return (folder / "model.safetensors").read_bytes()


def test_train_makes_the_model_that_the_command_makes(tmp_path):
    events = []
    result = headway.train(
        TEXT, out=tmp_path / "a", arch="gpt2", steps=30, lr=2e-3, progress=events.append, **TINY
    )
    flags = "--arch gpt2 --steps 30 --lr 0.002 --tokenizer bytes --context 16 --batch 4"
    settings = ["--set=width=16", "--set=depth=1"]
    expected = result_of("train", TEXT, "--out", tmp_path / "b", *flags.split(), *settings)
    assert weights_of(result.out) == weights_of(tmp_path / "b")
    assert (result.steps, result.valid_loss) == (30, expected["valid_loss"])
    assert result.details.keys() == expected.keys()
    assert any(event.kind == "note" and "gpt2" in str(event) for event in events)
    assert [event.step for event in events if event.kind == "validation"][-1] == 30


def test_a_model_loads_in_fewer_bits():
    folder = STORED.parent / "v2-halves" / "model"
    loss = headway.load(folder, weights="q4").evaluate(TEXT).loss
    assert loss == result_of("eval", folder, TEXT, "--weights", "q4")["loss"]
    assert loss != headway.load(folder).evaluate(TEXT).loss
    with pytest.raises(headway.InputError, match="not 'q3'"):
        headway.load(folder, weights="q3")


class Enough(Exception):
    pass


def stop_once_training(event):
    if event.kind == "validation":
        raise Enough


def test_an_exception_in_the_callback_saves_the_run_for_resuming(tmp_path):
    run = {"arch": "gpt2", "steps": 30, "valid_every": 10, **TINY}
    with pytest.raises(Enough):
        headway.train(TEXT, out=tmp_path / "a", progress=stop_once_training, **run)
    events = []
    headway.train(out=tmp_path / "a", resume=True, progress=events.append)
    assert [event.step for event in events if event.kind == "validation"][0] == 20
    headway.train(TEXT, out=tmp_path / "b", **run)
    assert weights_of(tmp_path / "a") == weights_of(tmp_path / "b")


@pytest.mark.parametrize("call", ["train", "compare", "search", "generate", "translate", "score"])
def test_ctrl_c_stops_a_call_while_other_threads_run(call, model, tmp_path):
    run = {"out": tmp_path / "out", "time": "1h", "epochs": 0, **TINY}
    translator = headway.load(STORED / "translator")
    calls = {
        "train": lambda: headway.train(TEXT, patience=0, **run),
        "compare": lambda: headway.compare(TEXT, arch=["gpt2", "primer"], **run | {"epochs": None}),
        "search": lambda: headway.search("evolve", TEXT, **run | {"epochs": None}),
        "generate": lambda: model.generate(tokens=10**12),
        "translate": lambda: translator.translate(["one two three"] * 100_000, beam=64),
        "score": lambda: model.score("é" * 5_000_000),
    }
    # A shell starts a background job with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer's thread can only run if the call has released the GIL.
    timer = threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            calls[call]()
    finally:
        timer.cancel()
    assert model.generate(tokens=3).tokens == 3


def test_compare_gives_a_result_for_each_entrant(tmp_path):
    race = headway.compare(TEXT, out=tmp_path, arch=["gpt2", "primer-ez"], steps=20, **TINY)
    assert [one.arch for one in race.results] == ["gpt2", "primer-ez"]
    assert race.results[0].verdict == "baseline"
    assert race.details == result_of("report", tmp_path)
    assert race.report.is_file()


@pytest.mark.filterwarnings("ignore:runs of so few steps")
def test_search_gives_an_architecture_that_trains(tmp_path):
    found = headway.search("evolve", TEXT, out=tmp_path / "found", time="8s", **TINY)
    assert found.candidates > 0
    assert headway.train(TEXT, out=tmp_path / "model", arch=found.best, steps=2).steps == 2


def test_generate_gives_and_streams_the_text_of_the_command(model):
    flags = ["--prompt=one", "--tokens=30", "--seed=5", "--top-k=9"]
    expected = result_of("generate", STORED / "language-model", *flags)
    pieces = []
    made = model.generate("one", tokens=30, seed=5, top_k=9, on_text=pieces.append)
    assert made == headway.Generation(expected["text"], 30, "length", 5)
    assert "".join(pieces) == str(made)
    stop = made.text[9:12]
    cut = model.generate("one", tokens=30, seed=5, top_k=9, stop=stop)
    assert cut.text == made.text[: made.text.index(stop)]


def test_threads_take_turns_and_a_callback_cannot_jump_in(model):
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda seed: model.generate(seed=seed), range(8)))
    assert texts == [model.generate(seed=seed) for seed in range(8)]
    with pytest.raises(headway.InputError, match="own callback"):
        model.generate(on_text=lambda _: model.score("a"))


@pytest.mark.parametrize("text", ["one é\n", "one two three é\n" * 50], ids=["short", "long"])
def test_score_is_that_of_eval(model, text, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    expected = result_of("eval", STORED / "language-model", tmp_path / "a.txt")
    assert set_fields(model.score(text)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.filterwarnings("ignore:output")
def test_translate_takes_one_text_or_many():
    lines = (STORED / "lines.txt").read_text().splitlines()
    found = result_of("translate", STORED / "translator", STORED / "lines.txt", "--beam=2")
    expected = [one["text"] for one in found["outputs"]]
    translator = headway.load(STORED / "translator")
    assert translator.translate(iter(lines), beam=2) == expected
    assert translator.translate("\n".join(lines), beam=2) == "\n".join(expected)
    assert translator.translate([]) == []


def test_a_plan_is_that_of_a_dry_run():
    plan = headway.plan(TEXT, arch="gpt2", steps=30, checkpoint_every="1m", clip=0, **TINY)
    flags = "--arch gpt2 --steps 30 --clip 0 --tokenizer bytes --context 16 --batch 4"
    settings = ["--set=width=16", "--set=depth=1"]
    assert plan.details == result_of("train", TEXT, "--dry-run", *flags.split(), *settings)
    assert (plan.architecture, plan.settings["width"], plan.context) == ("gpt2", 16, 16)


def test_finetune_makes_the_model_that_the_command_makes(tmp_path):
    parent, data = STORED / "language-model", STORED / "classes.csv"
    options = {"steps": 5, "lr": 0.01, "freeze": 1, "text": "text", "label": "label"}
    result = headway.finetune(parent, data, out=tmp_path / "a", **options)
    flags = [f"--{name}={value}" for name, value in options.items()]
    expected = result_of("finetune", parent, "--train", data, "--out", tmp_path / "b", *flags)
    assert weights_of(result.out) == weights_of(tmp_path / "b")
    assert result.valid_score == expected["valid_score"]
    assert headway.report(result.out).page == tmp_path / "a" / "report.html"
    assert headway.report(result.out, out=tmp_path / "b.html").page.is_file()


@pytest.mark.parametrize(
    ("kind", "file", "texts"),
    [
        ("classifier", "classes.csv", 1),
        ("chooser", "choices.csv", 1),
        ("answerer", "answers.csv", 2),
    ],
)
def test_predictions_and_their_scores_are_those_of_the_commands(kind, file, texts):
    tuned = headway.load(STORED / kind)
    flags = ["--probabilities"] if kind == "classifier" else []
    expected = result_of("predict", STORED / kind, STORED / file, *flags)["predictions"]
    assert [set_fields(one) for one in tuned.predict_file(STORED / file)] == expected
    rows = [line.split(",") for line in (STORED / file).read_text().splitlines()[1:]]
    choices = [row[1:3] for row in rows] if kind == "chooser" else None
    found = tuned.predict([row[:texts] for row in rows], choices=choices)
    assert [set_fields(one) for one in found] == expected
    assert tuned.predict([]) == []
    with pytest.raises(headway.InputError, match="input 1 has 3 texts"):
        tuned.predict([("a", "b", "c")])
    with pytest.raises(headway.InputError, match="choices"):
        tuned.predict([rows[0][:texts]], choices=None if choices else [["a"]])

    score = tuned.evaluate_labelled(STORED / file, limit=9, seed=2)
    assert score.details == result_of("eval", STORED / kind, STORED / file, "--limit=9", "--seed=2")
    assert score.examples == 9
    assert score.metrics.keys() == score.details["metrics"].keys()


def test_a_language_model_is_prompted_with_a_template(model, tmp_path):
    template, data = tmp_path / "template.json", STORED / "classes.csv"
    answers = {"yes": " y", "no": " n"}
    template.write_text(json.dumps({"version": 1, "prompt": "{text}:", "answers": answers}))
    score = model.evaluate_labelled(data, template=template, examples=data, shots=2, limit=5)
    flags = ["--template", template, "--examples", data, "--shots=2", "--limit=5"]
    assert score.details == result_of("eval", STORED / "language-model", data, *flags)


@pytest.mark.parametrize("kind", ["language-model", "encoder", "denoiser"])
def test_evaluate_is_eval(kind):
    found = headway.load(STORED / kind, context=8).evaluate([TEXT], batch=3)
    assert set_fields(found) == result_of("eval", STORED / kind, TEXT, "--context=8", "--batch=3")


def test_evaluate_lines_is_eval():
    found = headway.load(STORED / "language-model").evaluate_lines(TEXT)
    expected = result_of("eval", STORED / "language-model", TEXT, "--lines")["lines"]
    assert [line.text for line in found] == TEXT.read_text().splitlines()
    assert [line.bits_per_byte for line in found] == [
        pytest.approx(line["bits_per_byte"]) for line in expected
    ]


def test_score_is_the_command(tmp_path):
    lines, trees = STORED / "lines.txt", STORED / "trees.ptb"
    output = tmp_path / "output.txt"
    output.write_text(lines.read_text().replace("one", "two").upper())
    bleu = headway.score("bleu", output, reference=[lines], lowercase=True, baseline=lines)
    flags = ["--reference", lines, "--lowercase", "--baseline", lines]
    assert bleu.details == result_of("score", "bleu", output, *flags)
    assert headway.score("chrf", lines, reference=lines).score == pytest.approx(100)
    assert headway.score("brackets", trees, reference=trees).score == pytest.approx(100)


def write_distilbert(folder):
    """A classifier of one layer, whose weights are 0 but for the last bias."""
    dense = ["pre_classifier", *(f"transformer.layer.0.ffn.lin{n}" for n in "12")]
    dense += [f"transformer.layer.0.attention.{name}_lin" for name in ["q", "k", "v", "out"]]
    norms = [f"transformer.layer.0.{name}_layer_norm" for name in ["sa", "output"]]
    shapes = {f"embeddings.{name}_embeddings.weight": [8, 8] for name in ["word", "position"]}
    for names, shape in [(dense, [8, 8]), ([*norms, "embeddings.LayerNorm"], [8])]:
        for name in names:
            shapes |= {f"{name}.weight": shape, f"{name}.bias": [8]}
    header, end = {}, 0
    for name, shape in (shapes | {"classifier.weight": [2, 8], "classifier.bias": [2]}).items():
        start, end = end, end + 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    tensors = struct.pack("<Q", len(text)) + text + bytes(end - 4) + struct.pack("<f", 9)
    (folder / "model.safetensors").write_bytes(tensors)
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\nc\n")
    sizes = {"dim": 8, "n_heads": 2, "n_layers": 1, "hidden_dim": 8, "max_position_embeddings": 8}
    head = {"architectures": ["DistilBertForSequenceClassification"]}
    config = {"model_type": "distilbert", "id2label": {"0": "dull", "1": "keen"}, **sizes, **head}
    (folder / "config.json").write_text(json.dumps(config))


def test_an_imported_classifier_predicts(tmp_path):
    write_distilbert(tmp_path)
    made = headway.import_model(tmp_path, out=tmp_path / "a")
    expected = result_of("import", tmp_path, "--out", tmp_path / "a", "--overwrite")
    assert (made.kind, made.details) == ("classifier", expected)
    assert list(map(str, headway.load(made.out).predict(["a b", ("a", "c")]))) == ["keen", "keen"]


def test_the_types_of_the_settings_are_those_of_their_table():
    script = runpy.run_path(ROOT / "python" / "write_settings.py")
    assert script["MODULE"].read_text() == script["module_text"](), "run python/write_settings.py"


@pytest.mark.parametrize(
    ("commands", "options"),
    [
        (["train"], _options.TrainOptions),
        (["finetune"], _options.FinetuneOptions),
        (["compare"], _options.CompareOptions),
        (["search evolve", "search par"], _options.SearchOptions),
    ],
)
def test_every_flag_of_a_run_is_a_typed_keyword(commands, options, tmp_path):
    for command in commands:
        shown = subprocess.check_output([PROGRAM, *command.split(), "--help"], text=True)
        flags = set(re.findall(r"^  --([\w-]+)", shown, re.M)) - {"json", "dry-run", "out", "train"}
        keywords = {re.sub("^(from|for)$", r"\1_", flag).replace("-", "_") for flag in flags}
        assert keywords <= options.__annotations__.keys()
        name, *kind = command.split()
        arguments = ["model", "file"] if name == "finetune" else kind
        for keyword in keywords:
            # No keyword takes such a value, and one that is unknown has another message.
            with pytest.raises(headway.InputError, match="must be"):
                getattr(headway, name)(*arguments, out=tmp_path, **{keyword: object()})


def test_mistakes_are_input_errors_that_name_the_cause(model, tmp_path):
    for call, cause in [
        (lambda: headway.load(tmp_path / "absent\udcff"), "absent"),
        (lambda: headway.train(tmp_path / "absent.txt", out=tmp_path / "a"), "absent.txt"),
        (lambda: headway.train(TEXT, out=tmp_path / "a", stepz=3), "stepz"),
        (lambda: headway.train(TEXT, out=tmp_path / "a", steps=-1), "steps"),
        (lambda: headway.train(TEXT, out=tmp_path / "a", dry_run=True), "dry-run"),
        (lambda: headway.train(TEXT, out=""), "empty"),
        (lambda: headway.search("best", TEXT, out=tmp_path / "a"), "evolve"),
        (lambda: headway.train(TEXT, out=tmp_path / "a", steps=1.5), "--steps must be a whole"),
        (lambda: headway.train(TEXT, out=tmp_path / "a", time="soon"), "length of time"),
        (lambda: headway.train(TEXT, out=tmp_path / "a", objective="last"), "--objective"),
        (lambda: headway.compare(TEXT, out=tmp_path / "a", seeds=0), "--seeds"),
        (lambda: headway.search("par", TEXT, out=tmp_path / "a", hurdles=1), "hurdles"),
        (lambda: headway.score("rouge", TEXT, reference=TEXT), "rouge"),
        (lambda: headway.report(tmp_path), "no race"),
        (lambda: model.predict(["a"]), "not a fine-tuned model"),
        (lambda: model.evaluate([]), "no text"),
        (lambda: model.evaluate(TEXT, stride=0), "--stride"),
        (lambda: model.translate("a"), "not a translator"),
        (lambda: model.generate("\ud800"), "surrogate"),
        (lambda: model.generate(top_p=0), "top-p"),
        (lambda: model.generate(tokens=-1), "negative"),
        (lambda: model.score(""), "empty"),
    ]:
        with pytest.raises(headway.InputError, match=cause):
            call()
    assert not (tmp_path / "a" / "config.json").exists()


def output_of(script):
    command = [sys.executable, "-c", f"import headway; STORED = {str(STORED)!r}\n{script}"]
    done = subprocess.run(command, cwd=BUILD / "python", capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def test_a_forked_child_can_work_too():
    script = """
import os, signal
model = headway.load(STORED + "/language-model", threads=2)
before = model.score("one two " * 500)
if os.fork() == 0:
    signal.alarm(30)
    print(model.score("one two " * 500) == before)
else:
    os.wait()
"""
    assert output_of(script) == b"True\n"


def test_python_exits_cleanly_while_a_daemon_thread_generates():
    script = """
import threading
model, begun = headway.load(STORED + "/language-model"), threading.Event()
settings = {"tokens": 10**12, "on_text": lambda _: begun.set()}
threading.Thread(target=model.generate, kwargs=settings, daemon=True).start()
print(begun.wait())
"""
    assert output_of(script) == b"True\n"


def test_a_run_can_be_stopped_while_it_reads_its_text(tmp_path):
    def stop(event):
        if event.text == "reading the text":
            raise Enough

    (tmp_path / "large.txt").write_bytes(TEXT.read_bytes() * (50_000_000 // TEXT.stat().st_size))
    with pytest.raises(Enough):
        headway.train(tmp_path / "large.txt", out=tmp_path / "a", steps=1, progress=stop, **TINY)


def test_the_package_is_also_the_command():
    command = [sys.executable, "-m", "headway", "--version"]
    printed = subprocess.check_output(command, cwd=BUILD / "python", text=True)
    assert printed.startswith(f"headway {headway.__version__}\n")
