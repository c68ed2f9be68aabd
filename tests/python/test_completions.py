"""/v1/completions, through OpenAI's own client."""

import math
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from program import STORED, result_of, serving

MODEL = STORED / "language-model"


@pytest.fixture(scope="module")
def client():
    with serving(MODEL, "--batch=4") as server:
        yield openai.OpenAI(base_url=server.url + "/v1", api_key="unused", max_retries=0)


UNHEALED = {"token_healing": False}  # as a request for log-probabilities is


def complete(client, **fields):
    usual = {"model": "any", "prompt": "one tw", "max_tokens": 40.0, "seed": 3}
    return client.completions.create(**usual | fields)


def test_the_text_is_that_of_generate(client):
    flags = ["--prompt", "one tw", "--tokens=40", "--seed=3", "--temperature=0.7", "--top-p=0.9"]
    expected = result_of("generate", MODEL, *flags)
    reply = complete(client, temperature=0.7, top_p=0.9)
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == (expected["text"], "length")
    assert reply.usage.completion_tokens == 40
    assert reply.usage.total_tokens == 40 + reply.usage.prompt_tokens


def test_a_prompt_may_be_far_longer_than_the_context(client):
    prompt = "one two three.\n" * 2000 + "one tw"
    expected = result_of("generate", MODEL, "--prompt", prompt, "--tokens=8", "--temperature=0")
    reply = complete(client, prompt=prompt, max_tokens=8, temperature=0)
    assert reply.choices[0].text == expected["text"]


@pytest.mark.parametrize("prompt", ["word " * 100, "x" * 500_000, [1] * 100], ids=len)
def test_a_prompt_over_the_servers_limit_is_refused(prompt):
    with serving(MODEL, "--max-prompt-tokens=64") as server:
        own = openai.OpenAI(base_url=server.url + "/v1", api_key="unused", max_retries=0)
        with pytest.raises(openai.BadRequestError, match="max-prompt-tokens"):
            complete(own, prompt=prompt)


def test_the_model_is_listed(client):
    assert [model.id for model in client.models.list()] == ["language-model"]
    assert client.models.retrieve("language-model").kind == "language-model"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("another")
    with pytest.raises(openai.NotFoundError, match="/v1/completions"):
        client.chat.completions.create(model="any", messages=[])


def test_a_stream_adds_up_to_the_whole_reply(client):
    whole = complete(client, n=2, logprobs=2, echo=True)
    *chunks, last = complete(
        client, n=2, logprobs=2, echo=True, stream=True, stream_options={"include_usage": True}
    )
    assert last.usage == whole.usage
    for choice in whole.choices:
        own = [c.choices[0] for c in chunks if c.choices[0].index == choice.index]
        assert "".join(part.text for part in own) == choice.text
        assert [part.finish_reason for part in own] == [None] * (len(own) - 1) + ["length"]
        for name, values in choice.logprobs:
            assert [one for part in own for one in getattr(part.logprobs, name)] == values


def test_a_stop_string_ends_the_text_and_is_left_out(client):
    text = complete(client).choices[0].text
    stop = text[20:24]
    cut = complete(client, stop=["never seen", stop]).choices[0]
    assert (cut.text, cut.finish_reason) == (text[: text.index(stop)], "stop")
    assert "".join(c.choices[0].text for c in complete(client, stop=stop, stream=True)) == cut.text


def test_each_copy_takes_the_next_seed_wherever_its_prompt_stands(client):
    choices = complete(client, prompt=["a", "one tw"], n=2).choices
    assert [choice.index for choice in choices] == [0, 1, 2, 3]
    alone = [complete(client, seed=seed).choices[0].text for seed in (3, 4)]
    assert [choice.text for choice in choices[2:]] == alone
    assert alone[0] != alone[1]
    assert len({complete(client, seed=None).choices[0].text for _ in range(3)}) > 1


def test_an_echoed_prompt_is_scored_as_eval_scores_it(client, tmp_path):
    text = "one two é\n"
    (tmp_path / "a.txt").write_text(text)
    expected = result_of("eval", MODEL, tmp_path / "a.txt")
    choice = complete(client, prompt=text, echo=True, logprobs=0, max_tokens=0).choices[0]
    assert choice.text == text
    assert len(choice.logprobs.tokens) == expected["tokens"]
    total = sum(choice.logprobs.token_logprobs)
    assert -total / expected["tokens"] == pytest.approx(expected["loss"], abs=1e-4)
    assert choice.logprobs.tokens[-3:] == ["bytes:\\xc3", "bytes:\\xa9", "\n"]


def test_log_probabilities_describe_the_generated_tokens(client):
    choice = complete(client, temperature=0, logprobs=5, max_tokens=8).choices[0]
    odds = choice.logprobs
    assert "".join(odds.tokens) == choice.text
    for token, own, top, offset in zip(
        odds.tokens, odds.token_logprobs, odds.top_logprobs, odds.text_offset, strict=True
    ):
        assert top[token] == own == max(top.values())
        assert sum(map(math.exp, top.values())) <= 1 + 1e-6
        assert ("one tw" + choice.text)[offset:].startswith(token)


def test_asking_for_log_probabilities_changes_neither_them_nor_the_text(client):
    choices = complete(client, prompt="The", n=10, logprobs=3, max_tokens=1).choices
    assert len({str(list(one.logprobs.top_logprobs[0].items())[:3]) for one in choices}) == 1
    plain = complete(client, prompt="The", echo=True, extra_body=UNHEALED).choices[0].text
    assert complete(client, prompt="The", echo=True, logprobs=1).choices[0].text == plain


def test_token_ids_are_fed_as_they_are(client):
    odds = complete(client, prompt=[70, 71, 72], echo=True, logprobs=1, max_tokens=0)
    assert odds.usage.prompt_tokens == 3
    assert [x is None for x in odds.choices[0].logprobs.token_logprobs] == [True, False, False]


def test_biases_and_penalties_change_the_choice(client):
    def tokens(**fields):
        reply = complete(client, prompt="The", temperature=0, logprobs=0, max_tokens=12, **fields)
        return reply.choices[0].logprobs.tokens

    assert len(set(tokens(logit_bias={"100": 100}))) == 1
    assert len(set(tokens(frequency_penalty=2))) > len(set(tokens(frequency_penalty=-2)))
    assert len(set(tokens(presence_penalty=2))) > len(set(tokens(presence_penalty=-2)))


def test_bytes_that_are_not_utf8_leave_the_reply_valid(client):
    choice = complete(client, temperature=100, max_tokens=400, logprobs=20).choices[0]
    assert "\ufffd" in choice.text
    assert any(token.startswith("bytes:") for token in choice.logprobs.tokens)
    chunks = complete(client, temperature=100, max_tokens=400, stream=True, extra_body=UNHEALED)
    assert "".join(chunk.choices[0].text for chunk in chunks) == choice.text


def test_a_reply_does_not_depend_on_the_other_requests(client):
    def ask(number):
        prompt = "one two " * (number % 3)
        return complete(client, prompt=prompt, max_tokens=200 + number, seed=number, logprobs=1)

    with ThreadPoolExecutor(12) as pool:
        together = [reply.choices for reply in pool.map(ask, range(24))]
    assert together == [ask(number).choices for number in range(24)]


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": [10**6]},
        {"prompt": []},
        {"prompt": {"a": 1}},
        {"max_tokens": 10**6},
        {"max_tokens": 1.5},
        {"temperature": "hot"},
        {"top_p": 2},
        {"seed": 2**63},
        {"stop": [""]},
        {"stop": [1]},
        {"logit_bias": {"a": 1}},
        {"logit_bias": [1]},
        {"n": 40, "prompt": ["a", "b"]},
        {"n": 64, "prompt": "x " * 40_000},
        {"logprobs": 20, "max_tokens": 2000, "n": 10},
        {"token_healing": True, "logprobs": 1},
        {"best_of": 2},
        {"suffix": "end"},
        {"echo": 1},
        {"max_token": 5},
    ],
    ids=lambda fields: str(fields)[:30],
)
def test_a_bad_field_is_refused_by_name(client, fields):
    with pytest.raises(openai.BadRequestError) as refusal:
        complete(client, extra_body=fields)
    assert refusal.value.param == next(iter(fields))
