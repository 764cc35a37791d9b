"""What a reader sees and does. Each browser has one test, so that it starts once even under xdist."""

import json

import browsers
import pytest
from hard_results import REASON, REPLY, hard_result, open_run
from harness import needs

from pytest_plugin_eval.report.html import write_report

RUN = "[id='case-evidence/with-1']"
# Marionette's client leaves one behind each time it finds that Firefox is not yet listening.
UNCLOSED_SOCKETS = pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning")


@pytest.mark.parametrize(
    "start",
    [
        pytest.param(browsers.chromium, marks=needs("chromium")),
        pytest.param(browsers.firefox, marks=[needs("firefox-esr"), UNCLOSED_SOCKETS]),
    ],
)
def test_reading_a_report(start, tmp_path):
    report = tmp_path / "report.html"
    write_report(hard_result(partial=True, status="partial"), report, open_run)
    with start(tmp_path) as browser:
        browser.resize(1300)
        browser.go(report.as_uri())
        check_statements(browser)
        check_evidence(browser)
        check_images_and_diffs(browser)
        check_widths(browser)
        check_filters(browser, tmp_path)
        check_links(browser, report)


def every(selector, expression="node.textContent"):
    return f"[...document.querySelectorAll({json.dumps(selector)})].map((node) => {expression})"


def texts(browser, selector):
    return browser.value(every(selector))


def shown_cases(browser):
    return texts(browser, "#overview tbody tr:not([hidden]) a")


def wait_until_at(browser, anchor):
    """The case or run is open, and starts on the screen."""
    node = f"document.getElementById({json.dumps(anchor)})"
    top = f"{node}.getBoundingClientRect().top"
    browser.wait_for(f"{node}.open && {node}.checkVisibility() && {top} > -2 && {top} < innerHeight - 40")


def check_statements(browser):
    assert "Every run that finished is kept" in texts(browser, "header")[0]
    assert "--eval-reuse all" in texts(browser, "header")[0]
    assert texts(browser, ".tiles dd")[0] == "0.93"  # over the three cases with a Δ it is 0.97
    lists = dict(browser.value(every(".finding", "[node.firstElementChild.firstChild.data, node.innerText]")))
    assert lists["Split votes "].endswith("größe [a/b]: tone in with-2 (PASS FAIL PASS)")
    assert "evidence" not in lists["Split votes "]
    assert lists["Pass, but score lower with the plugin "].split()[-2:] == ["1", "made-worse"]
    assert lists["Pass just as well without the plugin "].split()[-2:] == ["1", "level"]
    (note,) = texts(browser, "[data-case=case-evidence] .gist")
    assert "no-cat" in note
    assert "threshold" not in note
    assert texts(browser, "#overview tfoot th")[0].startswith("Cases with a Δ: 3 of 36")


def check_evidence(browser):
    assert "\n".join(texts(browser, f"{RUN} .said pre")) == REPLY
    assert browser.value(every(f"{RUN} .said .more", "node.open")) == [False]
    (around,) = browser.value(every(f"{RUN} mark", "node.parentElement.textContent"))
    assert around.splitlines()[1].startswith("A cat sat in a long reply")
    assert REASON in " ".join(texts(browser, f"{RUN} .verdict pre"))
    assert texts(browser, f"{RUN} .file[open] > summary code") == ["zz.md", "chart.png"]
    assert "".join(texts(browser, f"{RUN} .file[open] pre")).count("graded line") == 2000
    speakers = texts(browser, "[id='case-level/with-1'] .said b")
    assert speakers == ["User, exchange 1", "Claude", "User, exchange 2", "Claude"]


def check_images_and_diffs(browser):
    assert browser.value(every(f"{RUN} img", "[node.naturalWidth, node.checkVisibility()]")) == [[320, True]]
    assert texts(browser, f"{RUN} .step:not(.file) > summary") == ["Edit app.py"]
    assert texts(browser, f"{RUN} .file :is(del, ins)") == ["-a = 1", "+a = 2"]
    fonts = browser.value(every(f"{RUN} :is(.said pre, .diff), .prompt", "getComputedStyle(node).fontFamily"))
    assert {font.split()[-1] for font in fonts} == {"monospace"}


def check_widths(browser):
    for width in (901, 1000, 1140):
        browser.resize(width)
        browser.wait_for(f"innerWidth === {width}")
        assert browser.value(every("#overview tbody th", "node.offsetWidth"))[0] >= 200
        assert browser.value(every("#overview", "node.offsetWidth <= node.parentElement.clientWidth")) == [
            True
        ]


def check_filters(browser, folder):
    assert texts(browser, "#overview .tag") == ["smoke"]
    assert browser.value(every("#unfiltered", "node.checkVisibility()")) == [False]
    browser.type("#search", "helps")
    assert shown_cases(browser) == ["groups-changes-by-kind"]
    assert browser.value(every("#unfiltered", "node.checkVisibility()")) == [True]
    elsewhere = folder / "elsewhere.html"
    elsewhere.write_text("<!doctype html><title>Elsewhere</title>")
    browser.go(elsewhere.as_uri())
    browser.back()
    browser.wait_for("document.getElementById('shown').textContent === '1 of 27 shown'")
    assert shown_cases(browser) == ["groups-changes-by-kind"]


def check_links(browser, report):
    browser.click(".finding a[href$='with-2']")  # the filter hides its case until then
    (anchor,) = browser.value(every(".finding a[href$='with-2']", "node.getAttribute('href').slice(1)"))
    assert anchor.startswith("case-größe-a-b~")
    wait_until_at(browser, anchor)
    assert browser.value(every("[aria-labelledby=routing-title] a", "node.hash")) == ["#case-stray"] * 2
    browser.click("#case-evidence .verdicts td a")
    wait_until_at(browser, "case-evidence/with-1")
    browser.click("#case-plain-9 > summary")
    browser.click("[id='case-plain-9/with-1'] .link")
    assert browser.value("location.hash") == "#case-plain-9/with-1"
    browser.reload()
    wait_until_at(browser, "case-plain-9/with-1")
    write_report(hard_result(fails=["plain-15", "plain-16"]), report, open_run)
    browser.reload()
    assert shown_cases(browser)[1] == "plain-15"
    wait_until_at(browser, "case-plain-9/with-1")
