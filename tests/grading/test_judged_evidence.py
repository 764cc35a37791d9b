import base64
import io
import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pytest_plugin_eval import Run, assert_baseline, assert_llm
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.judge.majority import Judge, using_judge
from pytest_plugin_eval.grading.types.baseline import read_baseline
from pytest_plugin_eval.grading.types.expectation import ExpectationGrader
from pytest_plugin_eval.model.ending import NotMeasuredError
from pytest_plugin_eval.model.trace import ToolCall

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=30)


def shown(check, *arguments, **options):
    """The judge's request, and whether its evidence was flagged as cut."""
    requests = []
    with using_judge(judge := Judge(grader="g", ask=lambda request: requests.append(request) or "PASS")):
        check(*arguments, **options)
    return requests[0], judge.records[0].cut


def encoded(image, kind):
    image.save(data := io.BytesIO(), kind)
    return data.getvalue()


def image_shown(data):
    request, _ = shown(assert_llm, Run.sample(files={"a": data}), "c", focus=Path("a"))
    [source] = [block["source"] for block in request.content if block["type"] == "image"]
    return source["media_type"], base64.b64decode(source["data"])


@seeded
@given(st.integers(0, 30))
def test_no_line_of_a_trace_is_left_out(length):
    lines = [f'{{"n":{number},"text":"\u2028"}}' for number in range(length)]
    request, cut = shown(assert_llm, Run(trace="\n".join(lines)), "c", focus="trace")
    assert (request.evidence, cut) == ("\n".join(lines), False)


def test_progress_and_withheld_thinking_go_before_the_cut():
    def said(block):
        return json.dumps({"type": "assistant", "message": {"content": [block]}})

    noise = [json.dumps({"type": "system", "subtype": "thinking_tokens"}), '{"type":"tool_progress"}'] * 20
    noise.append(said({"type": "thinking", "thinking": "", "signature": "c2ln"}))
    work = [said({"type": "thinking", "thinking": "Look first."}), said({"type": "tool_use", "name": "Glob"})]

    request, cut = shown(assert_llm, Run(trace="\n".join([*noise, *work, *noise])), "c", focus="trace")

    assert (request.evidence, cut) == ("\n".join(work), False)


@pytest.mark.parametrize("extra", [0, 1, 5000])
def test_long_text_loses_its_middle(extra):
    request, cut = shown(assert_llm, Run.sample("a" * 240_000 + "b" * extra + "c" * 60_000), "c")
    marker = f"\n[... {extra} characters left out ...]\n" if extra else ""
    assert (request.evidence, cut) == ("a" * 240_000 + marker + "c" * 60_000, extra > 0)


def test_a_secret_across_the_cut_leaves_no_half(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-ant-api03-" + "dummy" * 10)
    request, _ = shown(assert_llm, Run.sample("a" * 239_970 + f" {key} " + "c" * 90_000), "c")
    assert "dummy" not in request.evidence


@pytest.mark.parametrize(
    ("focus", "evidence"),
    [("files", "(no file was created)"), ("mock_calls", "(no mocked tool was called)"), ("last_message", "")],
)
def test_nothing_is_judged_too(focus, evidence):
    assert shown(assert_llm, Run.sample(mock_calls=[]), "c", focus=focus)[0].evidence == evidence


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_an_image_is_sent_as_it_is_or_made_smaller(kind):
    small = encoded(Image.new("RGB", (2000, 2)), kind)
    assert image_shown(small) == (f"image/{kind.lower()}", small)
    media_type, data = image_shown(encoded(Image.new("RGB", (40, 4000)), kind))
    with Image.open(io.BytesIO(data)) as image:
        assert (media_type, image.format, image.size) == (f"image/{kind.lower()}", kind, (20, 2000))


def test_a_heavy_image_is_brought_under_the_apis_limit():
    noise = Image.frombytes("RGBA", (1000, 1000), random.Random(0).randbytes(4_000_000))
    media_type, data = image_shown(encoded(noise, "PNG"))
    assert media_type == "image/jpeg"
    assert len(base64.b64encode(data)) < 5_000_000


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"%PDF-1.7", "binary file"),
        (b"a\0", "binary file"),
        (encoded(Image.new("RGB", (9, 9)), "PNG")[:45], "cannot be opened"),
        (b"GIF89a", "cannot be opened"),
    ],
)
def test_what_the_judge_cannot_read_fails_unasked(data, message):
    with pytest.raises(AssertionError, match=message):  # with no judge, asking would raise UserError
        assert_llm(Run.sample(files={"a.md": data}), "c", focus=Path("a.md"))


@pytest.mark.parametrize(
    ("path", "data"), [("a.pdf", b"%PDF-1.7"), ("a.docx", b"PK\x03\x04"), ("a.txt", "a".encode("utf-16"))]
)
def test_a_binary_file_that_may_be_right_gives_no_verdict(path, data):
    with pytest.raises(NotMeasuredError, match="binary file"):
        assert_llm(Run.sample(files={path: data}), "c", focus=Path(path))


@pytest.mark.parametrize(("path", "is_work"), [("a.xlsx", True), ("__pycache__/a.pyc", False)])
def test_the_judge_of_an_expectation_may_say_that_it_needs_a_binary_file(path, is_work):
    grader = ExpectationGrader(name="g", criteria="c")
    request, cut = shown(grader.grade, Run.sample(files={path: b"PK\x03\x04"}), None)
    assert cut is ("UNSEEN" in request.system) is is_work


def test_the_baseline_comes_first_and_compact(tmp_path):
    (file := tmp_path / "good.jsonl").write_bytes('\ufeff{"a": 1.0, "b": "\\u00e9"}\r\n\r\n"text"\n'.encode())
    run = Run.sample("new")
    assert shown(assert_baseline, run, file, "c")[0].evidence == f'{{"a":1,"b":"é"}}\n"text"\n\n{run.trace}'


@pytest.mark.parametrize("line", ["prose", '1,"more":2', "NaN", '{"a": Infinity}', "{"])
def test_a_baseline_that_is_not_json_names_the_line(tmp_path, line):
    (file := tmp_path / "good.jsonl").write_text(f"{{}}\n\n{line}\n")
    with pytest.raises(UserError, match=r"good\.jsonl:3: not JSON"):
        read_baseline(file)


def test_a_missing_baseline_is_a_mistake(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        read_baseline(tmp_path / "absent.jsonl")


def test_an_expectation_sees_the_conversation_and_text_files():
    calls = [ToolCall(name="Write", input={"path": "é"}, result="written")]
    run = Run.sample("done", tool_calls=calls, files={"a.txt": "words", "b.bin": b"\0\0"})
    assert shown(ExpectationGrader(name="g", criteria="c").grade, run, None)[0].evidence.split("\n")[1:] == [
        f"[call] Write {json.dumps({'path': 'é'}, ensure_ascii=False)}",
        *("[result] written", "[assistant] done", ""),
        *("[file] a.txt", "words", "[file] b.bin", "(2 bytes, not shown)"),
    ]
