import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval import Run
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.targets import MAX_FILE_BYTES, text_of
from pytest_plugin_eval.grading.types.output import OutputGrader
from pytest_plugin_eval.model.ending import NotMeasuredError
from pytest_plugin_eval.model.run import MockCall


def event(role, text, **fields):
    return json.dumps({"type": role, "message": {"content": [{"type": "text", "text": text}]}, **fields})


def test_the_last_message_is_the_agents_own_last_words():
    lines = [
        event("assistant", "first"),
        event("assistant", " last\u2028words "),
        event("assistant", "\n"),
        event("assistant", "a subagent", parent_tool_use_id="toolu_1"),
        event("user", "a skill's body"),
        event("assistant", "API Error", error="server_error"),
        "[]",
        '{"type": "assistant", "cut sho',
    ]
    run = Run(trace="\n".join(lines))
    assert text_of(run, "last_message") == " last\u2028words "
    assert text_of(run, "trace") == run.trace
    assert text_of(Run(trace=""), "last_message") == ""


def test_files_are_listed_in_javascript_order():
    assert (
        text_of(Run.sample(files=dict.fromkeys(["\uff5e", "😀", "a", "B"], "")), "files")
        == "B\na\n😀\n\uff5e"
    )


@pytest.mark.parametrize("target", [Path("d/a"), {"source": "file", "path": "./d/../d/a"}])
def test_a_file_is_read_as_utf8(target):
    assert text_of(Run.sample(files={"d/a": b"\xef\xbb\xbfx\r\n\xff\0"}), target) == "x\r\n\ufffd\0"


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (Path("absent"), "left no file absent"),
        (Path("d"), "left no file d"),
        (Path("../d/a"), "out of the workspace"),
        (Path("picture.txt"), "is an image"),
        ("mock_calls", "no mocked tools"),
    ],
)
def test_missing_evidence_is_a_failed_verdict(target, message):
    files = {"d/a": "", "picture.txt": b"RIFF....WEBP"}
    with pytest.raises(AssertionError, match=message):
        text_of(Run.sample(files=files), target)


@pytest.mark.parametrize(("path", "message"), [("large.csv", "over 10 MiB"), ("a.webp", "is an image")])
def test_a_file_that_may_be_right_but_cannot_be_read_gives_no_verdict(path, message):
    files = {"a.webp": b"RIFF....WEBP", "large.csv": b"x" * (MAX_FILE_BYTES + 1)}
    with pytest.raises(NotMeasuredError, match=message):
        text_of(Run.sample(files=files), Path(path))


def test_a_forbidden_pattern_is_not_missed_in_a_file_too_large_to_search():
    run = Run.sample(files={"a.log": b"x" * MAX_FILE_BYTES + b"secret", "b.txt": "found"})
    assert OutputGrader(name="g", pattern="found").grade(run, None).passed
    with pytest.raises(NotMeasuredError, match=r"a\.log is over"):
        OutputGrader(name="g", pattern="secret", match="not_contains").grade(run, None)


@pytest.mark.parametrize("target", ["out.json", {"file": "out.json"}, None])
def test_an_unknown_target_is_a_mistake(target):
    with pytest.raises(UserError, match="unknown target"):
        text_of(Run.sample(), target)


def test_mocks_that_were_not_called_give_no_text():
    assert text_of(Run.sample(mock_calls=[]), "mock_calls") == ""


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.text('a"\\\n\u2028é😀\ud83d'), st.booleans()), min_size=1, max_size=3))
def test_each_mock_call_is_one_line_of_json(answers):
    calls = [MockCall(tool="t", input={"q": text}, output=text, is_error=error) for text, error in answers]
    lines = text_of(Run.sample(mock_calls=calls), "mock_calls").split("\n")
    assert [json.loads(line) for line in lines] == [
        {"tool": "t", "input": {"q": text}, "output": text}
        | ({"isError": True, "verdict": "tool_error"} if error else {"verdict": "ok"})
        for text, error in answers
    ]
