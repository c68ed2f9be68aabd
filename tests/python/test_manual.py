"""Runs the manual's examples as they stand, but on small files and with small budgets.

An example is a fenced block of `sh` or `python`. The lines that call `./dev` are run by `.ci/run`.
"""

import os
import re
import subprocess
import sys

import pytest
from program import BUILD, CHAT_MODEL, ROOT, STORED, serving


def blocks_of(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)
    assert found
    return [shortened(block) for block in found]


def shortened(example):
    def budget(line):
        seconds = 8 if "search" in line else 0.2 if "compare" in line else 1
        return re.sub(r'(time[ =", ]+)\d+[smh]', rf"\g<1>{seconds}s", line)

    return re.sub(r"(epochs[ =])\d+", r"\g<1>1", "".join(map(budget, example.splitlines(True))))


@pytest.fixture
def shell(tmp_path):
    """In a folder that has the files which the examples name."""
    *learned, other = sorted((ROOT / "docs").glob("*.md"))
    (tmp_path / "book.txt").write_text("".join(page.read_text() for page in learned))
    (tmp_path / "other.txt").write_text(other.read_text())
    pairs = [line.split("\t") for line in (STORED / "pairs.tsv").read_text().splitlines()]
    for side, language in enumerate(["en", "de"]):
        (tmp_path / f"train.{language}").write_text("".join(p[side] + "\n" for p in pairs))
        (tmp_path / f"test.{language}").write_text("".join(p[side] + "\n" for p in pairs[:4]))
    for name in ["reviews.csv", "new.csv", "test.csv"]:
        (tmp_path / name).write_text((STORED / "classes.csv").read_text())

    def run(script, program="bash", **variables):
        paths = {"PATH": f"{BUILD}:{os.environ['PATH']}", "PYTHONPATH": str(BUILD / "python")}
        command = [program, *(["-euo", "pipefail"] if program == "bash" else []), "-c", script]
        environment = os.environ | paths | variables
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, f"{script}\n{done.stderr.decode()}"
        return done.stdout.decode()

    return run


@pytest.mark.parametrize("page", ["README.md", "docs/first-model.md"])
def test_the_commands_of_a_page_run_in_order(page, shell, tmp_path):
    ran = 0
    for line in "".join(blocks_of(page, "sh")).splitlines():
        if line.startswith("headway serve "):
            with serving(tmp_path / line.split()[2], *line.split("#")[0].split()[3:]) as server:
                assert server.ask("/v1/completions", {})[0] == 200
        elif line.startswith("headway "):
            assert shell(line)
            ran += 1
        else:
            assert line.startswith(("./dev ", "export PATH="))
    assert ran >= 5


@pytest.mark.parametrize("page", ["docs/fine-tuning.md", "docs/translating.md"])
def test_the_commands_of_a_job(page, shell):
    assert shell("".join(blocks_of(page, "sh")))


def test_the_teaching_page(shell, tmp_path):
    """A small Llama that has read the manual stands in for the download."""
    sizes = "--set width=32 --set depth=1 --context 256 --steps 5"
    shell(f"headway train book.txt --arch llama {sizes} --out small")
    shell("headway export small --format hf --out hub/SmolLM2-135M-Instruct")
    for name, numbers in (("chats", range(60)), ("test", range(60, 70))):
        (example,) = blocks_of("docs/teaching.md", "json")
        lines = [example.replace("4417", str(number)) for number in numbers]
        (tmp_path / f"{name}.jsonl").write_text("".join(lines))
    lines = "".join(blocks_of("docs/teaching.md", "sh")).splitlines()
    commands = [line for line in lines if not line.startswith(("hf ", "ollama "))]
    assert len(commands) >= 8
    for command in commands:
        # It is too small to get an adapter by default.
        assert shell(command.replace("--from smol", "--from smol --lora 2"))
    assert (tmp_path / "Modelfile").read_text().startswith("FROM ./mine.gguf\nTEMPLATE ")
    script = "import headway; print(headway.export_model('mine', format='hf', out='other').files)"
    assert "model.safetensors" in shell(script, sys.executable)


def test_the_python_page(shell):
    assert "bits per byte" in shell("".join(blocks_of("docs/python.md", "python")), sys.executable)


def test_the_serving_page(shell):
    models = {"chat": CHAT_MODEL, "completions": STORED / "language-model"}
    models |= {"translate": STORED / "translator", "classify": STORED / "classifier"}
    examples = blocks_of("docs/serving.md", "sh")[1:] + blocks_of("docs/serving.md", "python")
    assert len(examples) == 5
    for example in examples:
        model = next(folder for route, folder in models.items() if route in example)
        with serving(model) as server:
            program = "bash" if example.startswith("curl") else sys.executable
            printed = shell(example.replace("8080", str(server.port)), program)
            assert printed and '"error"' not in printed


def test_the_cpp_page_builds_against_an_installed_headway(shell, tmp_path):
    prefix = tmp_path / "prefix"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    (tmp_path / "CMakeLists.txt").write_text(*blocks_of("docs/cpp.md", "cmake"))
    (tmp_path / "example.cpp").write_text(*blocks_of("docs/cpp.md", "cpp"))
    printed = shell(*blocks_of("docs/cpp.md", "sh"), CMAKE_PREFIX_PATH=str(prefix))
    assert re.search(r"^\d\.\d+ bits per byte\n.", printed, re.M | re.S)
    assert shell("prefix/bin/headway generate cpp-model --prompt It").startswith("It")
