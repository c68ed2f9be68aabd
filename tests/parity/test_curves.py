"""TensorBoard's own reader, on the event files of a run."""

import json
import subprocess
import time
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

HEADWAY = Path(__file__).parents[2] / "build" / "release" / "headway"


def test_curves_are_the_metrics_even_after_a_kill(tmp_path):
    (tmp_path / "text.txt").write_text("".join(f"{n} and {n * n}\n" for n in range(3000)))
    command = [HEADWAY, "train", "text.txt", "--arch", "gpt2", "--set", "width=16", "--resume"]
    command += ["--tokenizer", "bytes", "--context", "16", "--steps", "600", "--out", "model"]
    command += ["--tensorboard", "curves"]
    metrics = tmp_path / "model" / "metrics.jsonl"
    with subprocess.Popen(command, cwd=tmp_path) as first:
        while first.poll() is None and not (metrics.exists() and metrics.stat().st_size > 500):
            time.sleep(0.001)
        first.kill()
    subprocess.run(command, cwd=tmp_path, check=True)

    assert len(list((tmp_path / "curves").iterdir())) == 2
    lines = [json.loads(line) for line in metrics.read_text().splitlines()]
    events = EventAccumulator(str(tmp_path / "curves")).Reload()
    for tag, key in [("train/loss", "loss"), ("train/lr", "lr"), ("valid/loss", "valid_loss")]:
        expected = [line for line in lines if key in line]
        assert [each.step for each in events.Scalars(tag)] == [line["step"] for line in expected]
        values = [each.value for each in events.Scalars(tag)]
        assert values == pytest.approx([line[key] for line in expected])
