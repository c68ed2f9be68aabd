"""The server's page and the reports, in Chromium. Markup from a user or a model stays text."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from program import CHAT_MODEL, STORED, result_of, serving

MARKUP = '<img src=x onerror="window.ran=1"><u>x</u>'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # Without its content policy, so that the page's own care is what is tested.
    opened = browser.new_page(bypass_csp=True, viewport={"width": 380, "height": 700})
    errors = []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    assert not errors
    assert opened.locator("img, u").count() == 0
    assert opened.evaluate("window.ran") is None
    assert opened.evaluate("document.documentElement.scrollWidth") <= 380
    opened.close()


@pytest.fixture
def marked_text(tmp_path):
    path = tmp_path / "<u>text.txt"
    path.write_text("".join(f"{MARKUP} {i % 7}\n" for i in range(2000)))
    return path


def test_markup_in_a_prompt_an_output_and_a_name_stays_text(page, marked_text, tmp_path):
    model = tmp_path / "<u>model"
    result_of("train", marked_text, "--out", model, "--steps=150", "--tokenizer=bytes")
    with serving(model) as server:
        page.goto(server.url)
        expect(page.get_by_role("heading")).to_have_text("<u>model")
        page.get_by_label("Prompt").fill(MARKUP)
        page.get_by_label("Temperature").fill("0")
        page.get_by_role("button", name="Continue").click()
        expect(page.get_by_role("status")).to_contain_text("100 tokens")
        expect(page.locator("#echo")).to_have_text(MARKUP)
        expect(page.locator("#output")).to_contain_text(MARKUP)


def test_a_chat_sends_its_earlier_turns_and_keeps_markup_as_text(page):
    with serving(CHAT_MODEL) as server:
        page.goto(server.url)
        page.get_by_label("Tokens").fill("5")
        page.get_by_label("Instructions").fill("Be brief.")
        turns = page.get_by_role("log").locator("p")
        for count, message in ((2, MARKUP), (4, "Again")):
            page.get_by_label("Message").fill(message)
            with page.expect_request("**/v1/chat/completions") as sent:
                page.keyboard.press("Enter")
            expect(turns).to_have_count(count)
            expect(page.get_by_role("status")).to_contain_text("tokens")
            expect(page.get_by_role("button", name="Stop")).to_be_hidden()
        contents = [message["content"] for message in sent.value.post_data_json["messages"]]
        assert contents == ["Be brief.", MARKUP, turns.nth(1).text_content(), "Again"]
        expect(turns.first).to_have_text(MARKUP)
        page.get_by_role("button", name="New chat").click()
        expect(turns).to_have_count(0)
        page.get_by_role("link", name="Continue a text instead").click()
        expect(page.get_by_label("Prompt")).to_be_visible()


def test_the_page_works_under_its_content_policy_with_a_key(browser):
    flags = ("--api-key=secret", "--max-tokens=10000000", "--max-prompt-tokens=100")
    with serving(STORED / "language-model", *flags) as server:
        page = browser.new_page()
        page.goto(server.url)
        page.get_by_label("API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("missing or wrong")
        page.get_by_label("API key").fill("secret")
        page.keyboard.press("Enter")

        page.get_by_label("Prompt").fill("word " * 500)
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("alert")).to_contain_text("shorten it")

        page.get_by_label("Prompt").fill("one")
        page.get_by_label("Tokens").fill("10000000")
        page.get_by_role("button", name="Continue").click()
        expect(page.locator("#output")).not_to_be_empty()
        page.wait_for_timeout(3000)  # for a flood of tokens, which must not keep a click waiting
        page.get_by_role("button", name="Stop").click()
        expect(page.get_by_role("status")).to_have_text("Stopped.")
        server.await_load(running=0, waiting=0)
        page.close()


@pytest.mark.parametrize(
    ("model", "texts", "route", "given"),
    [
        ("translator", ["one two"], "translate", "one two"),
        ("parser", [MARKUP], "translate", MARKUP),
        ("classifier", [MARKUP], "classify", MARKUP),
        ("chooser", ["a", MARKUP + "\n"], "classify", {"text": "a", "choices": [MARKUP]}),
        ("answerer", ["Who?", MARKUP], "classify", {"question": "Who?", "context": MARKUP}),
    ],
)
def test_each_kind_of_model_has_its_form(page, model, texts, route, given):
    with serving(STORED / model) as server:
        reply = server.ask(f"/v1/{route}", {"input": given})[1]
        [result] = reply.get("outputs") or reply["predictions"]
        page.goto(server.url)
        for number, text in enumerate(texts):
            page.locator("textarea").nth(number).fill(text)
        page.locator("#go").click()
        expect(page.locator("#output")).to_have_text(result.get("text") or result["prediction"])


@pytest.mark.parametrize("command", ["train", "compare", "search evolve"])
def test_a_report_draws_its_charts_and_keeps_markup_as_text(page, command, marked_text, tmp_path):
    architecture = tmp_path / "<u>mine.arch"
    architecture.write_text(f"# {MARKUP}\nextends gpt2\n")
    flags = ["--tokenizer=bytes", "--context=16", "--set=width=16", "--set=depth=1"]
    flags += ["--time=8s"] if "search" in command else ["--steps=40"]
    flags += ["--arch=vanilla"] if command == "compare" else []
    out = tmp_path / "<u>out"
    result_of(*command.split(), marked_text, "--out", out, *flags, "--arch", architecture)
    result_of("report", out)
    page.goto((out / "report.html").as_uri())
    expect(page.locator("body")).to_contain_text("<u>")
    assert page.locator("svg").first.bounding_box()["height"] > 100
    assert page.locator("svg polyline, svg path, svg circle").count() > 0
    for summary in page.locator("summary").all():
        summary.click()
    assert page.locator("details:not([open])").count() == 0
