"""/v1/translate and /v1/classify."""

import csv
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from program import PROGRAM, STORED, request_bytes, result_of, serving

LINES = [line for line in (STORED / "lines.txt").read_text().splitlines() if line]


@pytest.mark.parametrize(("model", "command"), [("translator", "translate"), ("parser", "parse")])
def test_outputs_are_those_of_the_command_in_any_company(model, command):
    def expected(beam):
        found = result_of(command, STORED / model, f"--beam={beam}", stdin="\n".join(LINES))
        return [(one["text"], one["best"][0]["log_probability"]) for one in found["outputs"]]

    with serving(STORED / model) as server:

        def ask(beam, texts=LINES):
            status, reply = server.ask("/v1/translate", {"input": texts, "beam": beam})
            assert status == 200, reply
            return [(one["text"], one["log_probability"]) for one in reply["outputs"]]

        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(ask, [1, 4] * 4)) == [expected(1), expected(4)] * 4
        first, second = (text for text, _ in ask(4)[:2])
        assert ask(4, f"{LINES[0]}\n\n{LINES[1]}\n")[0][0] == f"{first}\n\n{second}\n"
        for body in [{}, {"input": []}, {"input": [1]}, {"input": "a " * 5000}]:
            status, reply = server.ask("/v1/translate", body)
            assert (status, reply["error"]["param"]) == (400, "input")


def test_a_long_translation_holds_up_no_other_and_ends_with_its_client():
    long = request_bytes("/v1/translate", {"input": ["a\n" * 500] * 8, "beam": 16})
    with serving(STORED / "translator", "--batch=2") as server:
        with server.send(long):
            server.await_load(running=2, waiting=1)
            assert server.ask("/v1/translate", {"input": "a"})[0] == 200
            assert server.ask("/health")[1]["waiting"] == 1
        server.await_load(running=0, waiting=0)


def rows_of(name):
    with (STORED / name).open() as file:
        return list(csv.DictReader(file))[:8]


@pytest.mark.parametrize(
    ("model", "file", "inputs"),
    [
        ("classifier", "classes.csv", [row["text"] for row in rows_of("classes.csv")]),
        ("imported", "lines.txt", [{"text": line} for line in LINES]),
        (
            "chooser",
            "choices.csv",
            [
                {"text": row["text"], "choices": [row["choice1"], row["choice2"]]}
                for row in rows_of("choices.csv")
            ],
        ),
        (
            "answerer",
            "answers.csv",
            [{key: row[key] for key in ("question", "context")} for row in rows_of("answers.csv")],
        ),
    ],
)
def test_predictions_are_those_of_the_command_in_any_company(model, file, inputs):
    expected = result_of("predict", STORED / model, STORED / file)["predictions"][: len(inputs)]
    with serving(STORED / model) as server:

        def ask(given):
            status, reply = server.ask("/v1/classify", {"input": given})
            assert status == 200, reply
            return [{key: one[key] for key in expected[0]} for one in reply["predictions"]]

        assert ask(inputs) == expected
        assert [ask(one)[0] for one in inputs] == expected
        for bad in [5, {}, {"other": "a"}, [[]]]:
            assert server.ask("/v1/classify", {"input": bad})[0] == 400


def test_an_input_that_is_cut_says_so():
    with serving(STORED / "classifier") as server:
        _, reply = server.ask("/v1/classify", {"input": ["short", "long " * 100, ""]})
        assert [one["cut"] for one in reply["predictions"]] == [False, True, False]


def test_a_model_without_a_route_is_refused():
    done = subprocess.run([PROGRAM, "serve", STORED / "encoder", "--port=0"], capture_output=True)
    assert (done.returncode, b"finetune" in done.stderr) == (2, True)
