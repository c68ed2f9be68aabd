"""Chat templates against Jinja, as transformers sets it up."""

import random

import pytest
from imports import ask
from program import CHAT_MODEL
from transformers.utils.chat_template_utils import render_jinja_template

MESSAGES = [
    {"role": "system", "content": " Be\tbrief. \u3000"},
    {"role": "user", "content": 'Café "日本"?\n\\ \x01'},
    {"role": "assistant", "content": "<think>\nx\n</think>\n\nOui, a,b,,c"},
    {"role": "user", "content": ""},
]
EXPRESSIONS = [
    *["1 + 2 * 3 - -4", "7 // -2", "-7 % 3", "1 ~ 2 + 3 | string", "not 0 and '' or none"],
    *["2 > 1", "'a' <= 'B'", "true == 1", "[1, 'a'] == [1, 'a']", "{'a': {'b': 1}}.a.b"],
    *["'ab' in 'cabd'", "3 not in [1, 2]", "'role' in messages[0]", "1 in missing", "1 if 0"],
    *["messages[1].content[2:-2]", "messages[1].content[::-2]", "messages[1].content[6]"],
    *["messages[-9:2] | length", "messages[9] is defined", "messages.0.role", "missing | length"],
    *["messages[0].content.strip()", "messages[0].content.rstrip()", "'xxaxx'.lstrip('x')"],
    *["messages[2].content.split(',') | tojson", "messages[2].content.split(',', 1)[1]"],
    *["messages[0].content.split() | join('|')", "messages[2].content.replace('x', 'yy')"],
    *["messages[2].content.startswith(('a', '<th'))", "'-'.join(['a', 'b'])", "'uSer'.title()"],
    *[
        "messages | tojson",
        "messages[:2] | tojson(indent=2)",
        "{'a': [], 'b': none} | tojson(indent=1)",
    ],
    *["messages | map(attribute='role') | map('upper') | join(', ')", "'user' | capitalize"],
    *["messages | rejectattr('role', 'in', ['user']) | list | length", "(messages | last).role"],
    *["messages | selectattr('content') | list | length", "[0, 1, 2] | select('odd') | first"],
    *["1 if [] | select else 2", "missing | default('d')", "'' | default('d', true)"],
    *["messages[0].get('name', 'n') ~ messages[0].get('x')", "messages[0].keys() | join"],
    *["range(2, 9, 3) | join", "range(3, -1, -1) | list | tojson", "[1, 2] | reverse | join"],
    *["tools is none", "missing is iterable", "1 is not string", "true is number", "0 is false"],
    *["messages is sequence", "messages[0] is mapping", r"'\u00e9\x41\n' 'b'", "eos_token"],
]
STATEMENTS = [
    "{% for k, v in messages[1].items() %}{{ k }}={{ v }}{{ ',' if not loop.last }}{% endfor %}",
    "{% for m in messages %}{% if loop.index0 == 1 %}{% continue %}{% elif loop.revindex == 1 %}"
    "{% break %}"
    "{% else %}{{ loop.previtem is defined }}{{ loop.nextitem.role }}{% endif %}{% endfor %}",
    "{% for m in [] %}a{% else %}b{% endfor %}"
    "{% for m in 'xy' if m != 'x' %}{{ loop.length }}{% endfor %}",
    "{% set a = 1 %}{% for m in messages %}{{ a }}{% set a = 2 %}{{ a }}{% endfor %}{{ a }}",
    "{% set ns = namespace(a='') %}{% for m in messages %}{% set ns.a = ns.a + m.role %}"
    "{% endfor %}{{ ns.a }}",
    "{% macro f(a, b=2) %}{{ a }}{{ b }}{{ m }}{% endmacro %}"
    "{% for m in [1] %}{{ f(m) + f(3, b=4) }}{% endfor %}",
    "{% set text %} a{{ 1 }} {% endset %}{{ text | trim }}{% set a, b = 1, 2 %}{{ b }}",
    "{% generation %}a{% endgeneration %}",
    "{{ 1 + 'a' }}",
    "{{ missing.a }}",
]


def spaced_at_random(dice):
    def gap():
        return "".join(dice.choices(["", " ", "  ", "\t", "\n", "\r\n", "x"], k=3))

    def tag(opening, inside, closing):
        signs = ["", "", "-"] + ([] if opening == "{{" else ["+"])
        return f"{gap()}{opening}{dice.choice(signs)} {inside} {dice.choice(signs)}{closing}"

    tags = [("{%", "if 1", "%}"), ("{#", "c", "#}"), ("{{", "1", "}}"), ("{%", "endif", "%}")]
    return "".join(tag(*one) for one in tags) + gap()


def by_jinja(template):
    try:
        texts, _ = render_jinja_template(
            [MESSAGES], chat_template=template, add_generation_prompt=True, eos_token="<|im_end|>"
        )
    except Exception:
        return None
    return texts[0]


@pytest.mark.parametrize(
    "templates",
    [
        ["{{ " + expression + " }}" for expression in EXPRESSIONS],
        STATEMENTS,
        [spaced_at_random(random.Random(seed)) for seed in range(500)],
    ],
    ids=["expressions", "statements", "white space"],
)
def test_the_text_is_jinjas(templates, tmp_path):
    chats = [{"template": template, "messages": MESSAGES} for template in templates]
    ours = ask(tmp_path, CHAT_MODEL, texts=[], chats=chats)
    expected = [by_jinja(template) for template in templates]
    assert expected.count(None) <= 2
    for template, own, theirs in zip(templates, ours, expected, strict=True):
        assert own == theirs or (theirs is None and isinstance(own, list)), template
