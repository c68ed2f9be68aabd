"""Chats at the command line and through OpenAI's client, with a tiny model of random weights."""

import json
import os
import pty
import signal
import subprocess

import headway
import jsonschema
import openai
import pydantic
import pytest
from program import CHAT_MODEL, PROGRAM, STORED, result_of, serving

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def client():
    with serving(CHAT_MODEL, "--batch=2", "--context=1024") as server:
        yield openai.OpenAI(base_url=server.url + "/v1", api_key="unused", max_retries=0)


def chat(client, messages=HELLO, **fields):
    usual = {"model": "any", "max_tokens": 12, "seed": 3, "temperature": 0.8}
    return client.chat.completions.create(messages=messages, **usual | fields)


def at_terminal(*flags, stdin="", model=CHAT_MODEL):
    command = [PROGRAM, "chat", model, "--seed=3", *flags]
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


def test_every_front_holds_the_same_chat(client):
    said = at_terminal("--system=Be brief.", "--tokens=12", "--json", stdin="Hello\n\nAgain\n")
    replies = [json.loads(line) for line in said.stdout.split("\n")[:-1]]
    messages = [{"role": "system", "content": "Be brief."}]
    for line, expected in zip(["Hello", "Again"], replies, strict=True):
        messages.append({"role": "user", "content": line})
        reply = chat(client, messages)
        assert reply.choices[0].message.content == expected["text"]
        assert reply.usage.prompt_tokens == expected["prompt_tokens"]
        assert headway.load(CHAT_MODEL).chat(messages, tokens=12, seed=3).text == expected["text"]
        messages.append(reply.choices[0].message.model_dump())


def test_a_stream_adds_up_to_the_whole_reply(client):
    asked = {"n": 2, "logprobs": True, "top_logprobs": 2}
    whole = chat(client, **asked)
    *chunks, last = chat(client, **asked, stream=True, stream_options={"include_usage": True})
    assert (whole.object, last.object) == ("chat.completion", "chat.completion.chunk")
    assert last.usage == whole.usage
    for choice in whole.choices:
        own = [c.choices[0] for c in chunks if c.choices[0].index == choice.index]
        assert [part.delta.role for part in own] == ["assistant"] + [None] * (len(own) - 1)
        assert "".join(part.delta.content for part in own) == choice.message.content
        assert [token for part in own for token in part.logprobs.content] == choice.logprobs.content
        assert own[-1].finish_reason == choice.finish_reason


def test_what_frameworks_send_changes_nothing(client):
    parts = [{"role": "user", "name": "a", "content": [{"type": "text", "text": "Hello"}]}]
    neutral = {"n": 1, "presence_penalty": 0, "frequency_penalty": 0, "top_p": 1, "stop": None}
    neutral |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True, "store": False}
    neutral |= {"response_format": {"type": "text"}, "user": "u", "logprobs": False}
    reply = chat(client, parts, **neutral, extra_body={"min_p": 0, "repetition_penalty": 1})
    assert reply.choices == chat(client).choices
    assert chat(client, extra_body={"min_p": 1}).choices == chat(client, temperature=0).choices


def test_a_reply_ends_with_its_turn_or_with_the_context(client):
    end = str(json.loads((CHAT_MODEL / "tokenizer.json").read_text())["end"])
    assert chat(client, logit_bias={end: 100}).choices[0].finish_reason == "stop"
    for limit in (None, 10**6):
        endless = chat(client, logit_bias={end: -100}, max_tokens=limit)
        assert (endless.choices[0].finish_reason, endless.usage.total_tokens) == ("length", 1024)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "tool", "content": "1"}]}, "role"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "content"),
        ({"messages": [{"role": "user", "content": "x" * 2000}]}, "context_length_exceeded"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"not": {}}}}},
            "'not'",
        ),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(client, fields, cause):
    with pytest.raises(openai.BadRequestError) as refused:
        chat(client, **fields)
    assert cause in f"{refused.value.code}: {refused.value.message}"


class Item(pydantic.BaseModel):
    name: str = pydantic.Field(min_length=1, max_length=5)
    price: float = pydantic.Field(gt=0.5, le=20)
    count: int | None = pydantic.Field(ge=-3, lt=12)


class Order(pydantic.BaseModel):
    paid: bool
    items: list[Item] = pydantic.Field(min_length=1, max_length=2)


def test_random_weights_write_json_that_fits(client, tmp_path):
    reply = client.chat.completions.parse(
        model="any", messages=HELLO, response_format=Order, n=32, seed=1
    )
    for choice in reply.choices:
        jsonschema.validate(json.loads(choice.message.content), Order.model_json_schema())
    assert len({choice.message.parsed.items[0].price for choice in reply.choices}) > 8

    schema = {"enum": ["red", "green"]}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    for command in ("chat", "generate"):
        made = result_of(command, CHAT_MODEL, "--prompt=Hi", "--schema", tmp_path / "schema.json")
        assert json.loads(made["text"]) in schema["enum"]
    assert json.loads(headway.load(CHAT_MODEL).chat("Hi", schema=schema).text) in schema["enum"]


def test_a_long_chat_loses_its_oldest_turns():
    said = at_terminal("--tokens=4", "--context=128", "--json", stdin="Tell me more.\n" * 5)
    assert said.returncode == 0 and "no longer sees" in said.stderr
    assert all(json.loads(line)["prompt_tokens"] <= 124 for line in said.stdout.split("\n")[:-1])
    assert "--context" in at_terminal("--context=128", "--prompt", "x" * 200).stderr


def test_a_model_without_a_template_says_so():
    said = at_terminal(model=STORED / "language-model")
    assert said.returncode == 2 and "no chat template" in said.stderr


def test_ctrl_c_ends_a_reply_and_not_the_chat(tmp_path):
    # A reply that is far too long to end by itself.
    endless = {"items": {"type": "string", "minLength": 4000}, "minItems": 4000}
    (tmp_path / "schema.json").write_text(json.dumps(endless))
    ours, theirs = pty.openpty()
    command = [
        PROGRAM,
        "chat",
        CHAT_MODEL,
        "--context=100000",
        "--schema",
        tmp_path / "schema.json",
    ]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE) as process:
        try:
            os.write(ours, b"Hello\n")
            assert process.stdout.read(1) == b"["
            process.send_signal(signal.SIGINT)
            os.write(ours, b"\x04")
            process.communicate(timeout=60)
            assert process.returncode == 0
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
