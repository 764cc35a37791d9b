import dataclasses
import weakref

from sample_results import case, result, run

from pytest_plugin_eval.model.files import Files, FileState
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.report.html import write_report


def written(tmp_path, made, open_run):
    path = tmp_path / "new folder" / "report.html"
    write_report(made, path, open_run)
    return path.read_text(encoding="utf-8")


def test_one_run_is_open_at_a_time(tmp_path):
    opened = []

    def open_run(_):
        assert not any(earlier() for earlier in opened)
        evidence = Run.sample("hello")
        opened.append(weakref.ref(evidence))
        return evidence

    assert written(tmp_path, result(case("a", [0, 1], [1]), case("b")), open_run).count("hello") == 6


def test_a_huge_run_is_cut_and_says_so(tmp_path):
    calls = [ToolCall(name="Read", input={"file_path": "x" * 500}, result="y" * 500)] * 2000
    files = {f"file-{number}": "z" * 5000 for number in range(500)}
    evidence = Run.sample("FIRST" + "." * 2_000_000 + "LAST", tool_calls=calls, files=files)
    page = written(tmp_path, result(case("a", [0])), lambda _: evidence)
    assert len(page) < 1_000_000
    for words in ("FIRST", "LAST", "characters left out", "more steps are in the trace", "more files"):
        assert words in page


def test_a_large_report_opens_only_its_first_failures(tmp_path):
    made = result(*(case(f"c{number}", [0] * 7) for number in range(30)))
    page = written(tmp_path, made, lambda _: None)
    assert page.count('class="card case failed" open>') == 20
    assert page.count("<noscript>") == 10


def test_files_that_have_no_text(tmp_path):
    after = {
        "image.png": FileState("file", "image", 4),
        "huge.log": FileState("file", "never read", 10**9),
        "pruned.txt": FileState("file", "pruned", 3),
        "shortcut": FileState("link", "image.png"),
    }
    files = Files(
        before={"old.txt": FileState("file", "old")}, after=after, contents={"image": b"\0PNG"}.__getitem__
    )
    page = written(tmp_path, result(case("a", [0])), lambda _: dataclasses.replace(Run.sample(), files=files))
    for words in (
        "4 bytes, binary",
        "1,000,000,000 bytes<",
        "3 bytes, no longer stored",
        "link to image",
        "deleted",
    ):
        assert words in page


def test_runs_without_evidence_and_results_without_cases(tmp_path):
    made = result(case("a", [1, run(None)], [None]), status="partial", partial=True)
    page = written(tmp_path, made, lambda _: None)
    assert "<strong>Partial</strong>" in page
    assert "conversation is no longer stored" in page
    assert "529 overloaded" in page
    assert "None" not in page
    assert "0 of 0 cases" in written(tmp_path, result(), lambda _: None)
