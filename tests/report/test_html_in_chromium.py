import shutil

import pytest
from harness import needs
from playwright.sync_api import expect, sync_playwright
from sample_results import a_set, case, open_showcase_run, result, routed, saying, showcase

from pytest_plugin_eval.report.html import write_report

pytestmark = needs("chromium")
FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--no-first-run"),
]
MARKUP = (
    "\"'></title></pre></script><script>window.ran=1</script><img src=x onerror='window.ran=1'>"
    "<a href='javascript:window.ran=1'>{{ 7*7 }}</a>\x1b[31m\u202e\ud800"
)


def launch(playwright):
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The test fails if the page asks for anything else, or logs an error."""
    path = tmp_path / "report.html"
    trouble, pages = [], []

    def show_report(made=None, open_run=open_showcase_run, anchor="", **options):
        write_report(made or showcase(), path, open_run)
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request.url)
        )
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.goto(path.as_uri() + anchor)
        return page

    show_report.trouble = trouble
    yield show_report
    for page in pages:
        page.context.close()
    assert trouble == []


def names(page):
    return page.locator("#overview tbody tr:visible a").all_inner_texts()


def test_a_failure_reads_without_a_click_or_a_script(show):
    page = show(java_script_enabled=False)
    assert page.inner_text("h1") == "Failed 5 of 6 cases passed, 1 failed"
    assert "SCRIPTED" in page.inner_text("header")
    assert names(page)[0] == "breaking-change"
    assert page.locator(".case[open] h3").all_text_contents() == ["breaking-change"]
    page.locator("[id='case-breaking-change/with-2']").scroll_into_view_if_needed()
    low = page.inner_text("[id='case-breaking-change/with-2']")
    for words in (
        "never says that --out stops",
        "A clearer `--output` flag",
        "log.txt",
        "CHANGELOG.md",
        "310 out",
    ):
        assert words in low
    first, second = (arm.bounding_box() for arm in page.locator("#case-breaking-change .arm").all())
    assert first["y"] == second["y"]
    assert first["x"] + first["width"] < second["x"]


def test_the_plot_puts_delta_and_its_interval_on_the_axis(show):
    page = show(result(case("a", [1, 1, 1], [1, 0, 0])))
    axis = page.locator("tbody .delta").bounding_box()
    dot = page.locator("tbody .delta circle").bounding_box()
    assert (dot["x"] + dot["width"] / 2 - axis["x"]) / axis["width"] == pytest.approx(
        (1 + 2 / 3) / 2, abs=0.01
    )
    assert [page.get_attribute("tbody .range", end) for end in ("x1", "x2")] == ["39.0%", "100.0%"]


def test_markup_in_every_field_is_text(show):
    made, evidence = saying(MARKUP)
    page = show(made, lambda _: evidence, bypass_csp=True)  # escaping must hold by itself
    assert page.evaluate("window.ran") is None
    assert page.locator("img, [onerror], a:not([href^='#case-'])").count() == 0
    assert page.locator("script").count() == 1
    text = page.text_content("body")
    assert text.count("<script>window.ran=1</script>") > 50
    assert "{{ 7*7 }}" in text
    assert not {"\x1b", "\u202e"} & set(text)


def test_the_policy_stops_a_script_that_is_not_ours(show):
    page = show()
    with page.expect_console_message():
        page.evaluate(
            "document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))"
        )
    assert page.evaluate("window.ran") is None
    assert "Content Security Policy" in show.trouble.pop()


def test_sorting_keeps_the_unmeasured_last(show):
    page = show(
        result(case("c10", [1], [0]), case("lost", [1], [None]), case("c9", [0], [1]), case("b", [1], [1]))
    )
    page.get_by_role("button", name="Δ").first.click()
    assert names(page) == ["c9", "b", "c10", "lost"]
    page.get_by_role("button", name="Δ").first.click()
    assert names(page) == ["c10", "b", "c9", "lost"]
    assert page.inner_text("[aria-sort=descending]") == "Δ"
    page.get_by_role("button", name="Case").click()
    assert names(page) == ["b", "c9", "c10", "lost"]


def test_filters_apply_to_the_table_and_the_cases(show):
    page = show(result(case("one", tags=["smoke"]), case("two", [0], tags=["smoke"]), case("three")))
    page.fill("#search", "SMOKE")
    assert names(page) == ["two", "one"]
    page.select_option("#status", "passed")
    assert names(page) == page.locator(".case:visible h3").all_text_contents() == ["one"]
    assert page.inner_text("#shown") == "1 of 3 shown"


def test_the_keyboard_filters_sorts_and_opens_a_case(show):
    page = show()
    page.keyboard.type("/tone")
    assert names(page) == ["customer-tone"]
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("[aria-sort]") == "Case"
    for key in ["Tab"] * 9 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator(".case[open] > summary:focus h3")).to_have_text("customer-tone")
    page.keyboard.press("Enter")
    assert page.locator(".case[open]:visible").count() == 0


def test_a_link_opens_its_run_and_buttons_open_every_case(show):
    page = show(anchor="#case-skips-merge-commits/without-3")
    expect(page.locator("[id='case-skips-merge-commits/without-3'] .said")).to_be_in_viewport()
    page.click("#open-all")
    assert page.locator(".case[open]").count() == 6
    page.click("#close-all")
    assert page.locator(".case[open]").count() == 0


@pytest.mark.parametrize("scripts", [True, False])
def test_a_large_report_builds_a_case_when_it_is_opened(show, scripts):
    cases = [case(f"c{number}", [1] * 5, prompt_markdown="</noscript>" + MARKUP) for number in range(41)]
    page = show(result(*cases), anchor="#case-c8/with-2", java_script_enabled=scripts)
    assert page.locator(".run").count() == (5 if scripts else 205)
    page.click("#case-c9 > summary")
    expect(page.locator("#case-c9 .run")).to_have_count(5)
    assert page.text_content("#case-c9 .prompt").startswith("</noscript>" + MARKUP[:80])
    assert page.locator("img").count() == 0


CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
    .map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const ratios = [...document.body.querySelectorAll(":not(option)")]
    .map((node) => light(getComputedStyle(node).color) / light(behind(node)));
  return [light(behind(document.body)), Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)))];
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_schemes_are_legible(show, scheme):
    background, least_contrast = show(color_scheme=scheme).evaluate(CONTRAST)
    assert (background < 0.2) == (scheme == "dark")
    assert least_contrast >= 4.5


def test_a_phone_never_scrolls_sideways(show):
    made = showcase()
    made.cases += [
        case("w" * 150, [0] * 9, [0] * 9, tags=["t" * 99]),
        routed("p" * 300, "a:" + "s" * 60, [None]),
    ]
    page = show(made, viewport={"width": 360, "height": 740})
    page.evaluate("document.querySelectorAll('details').forEach((each) => { each.open = true; })")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#overview").bounding_box()["width"] <= 340
    for box in (run.bounding_box() for run in page.locator("#case-breaking-change .run").all()):
        assert 250 < box["width"] <= 360 - box["x"]


def test_a_large_set_is_one_row_whose_cases_open_on_demand_misses_first(show):
    made = a_set([1] * 299 + [0])
    page = show(made, lambda run: None)
    assert names(page) == ["test_label"]
    assert "1 missed: [299]" in page.inner_text("#overview")
    page.click("#overview a")
    first = page.locator(".set .case").first
    first.locator("summary").first.click()
    expect(first).to_contain_text("test_label[299]")
    expect(first.locator(".verdict pre")).to_have_text("too casual")
    anchor = page.locator(".set .case > summary .link").last.get_attribute("href") + "/with-1"
    linked = show(made, lambda run: None, anchor=anchor)
    expect(linked.locator(f"[id='{anchor[1:]}']")).to_be_in_viewport()
