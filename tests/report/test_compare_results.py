import json

import pytest
from sample_results import TONE, case, result, run, saying, verdict

from pytest_plugin_eval.commands import compare
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.results.document import CaseResult, LoadProblem

PASSES, FAILS = [1, 1, 1], [0, 0, 0]


@pytest.fixture
def compared(tmp_path, capsys):
    """Gives the exit code, and the output with single spaces."""

    def compare_documents(before, after):
        (tmp_path / "after").mkdir()
        files = tmp_path / "before.json", tmp_path / "after" / "aggregate-result.json"
        for file, document in zip(files, (before, after), strict=True):
            file.write_text(json.dumps(document) if isinstance(document, dict) else document.to_json())
        code = compare.run(files[0], files[1].parent)
        return code, " ".join(capsys.readouterr().out.split())

    return compare_documents


def test_a_regression_that_the_data_supports(compared):
    code, text = compared(
        result(case("a", PASSES), case("b", PASSES)), result(case("b", [1, 0, 0]), case("a", FAILS))
    )
    assert code == 1
    assert "a 1.00 0.00 -1.00 3, 3 always passed, now always fails b 1.00 0.33 -0.67 3, 3 IN A RUN" in text
    assert "REGRESSION · 2 cases · mean change -0.83 · one-sided p = 0.01" in text


def test_a_rise_of_one_model_does_not_hide_the_fall_of_another(compared):
    def side(haiku, sonnet):
        return result(
            case("a[haiku]", haiku, combination="haiku"), case("a[sonnet]", sonnet, combination="sonnet")
        )

    code, text = compared(side([1] * 4, [0] * 4), side([0] * 4, [1] * 4))
    assert code == 1
    assert "haiku: REGRESSION · 1 case · mean change -1.00 · one-sided p = 0.0286" in text  # twice 1 in 70
    assert "sonnet: IMPROVEMENT" in text


def test_adding_a_model_is_no_pass_when_it_leaves_nothing_to_compare(compared):
    several = result(*(case(f"a[{model}]", [0] * 4, combination=model) for model in ("haiku", "sonnet")))

    code, text = compared(result(case("a", [1] * 4)), several)

    assert code == 2
    assert "named for other models or efforts" in text


def test_three_runs_against_three_are_flagged_but_prove_nothing(compared):
    code, text = compared(result(case("a", PASSES)), result(case("a", FAILS)))
    assert code == 0
    assert "NO CHANGE DETECTED · 1 case · mean change -1.00 · one-sided p = 0.05" in text
    assert "1 case that went from always passing to always failing" in text


def test_an_improvement(compared):
    code, text = compared(result(case("a", FAILS * 2)), result(case("a", PASSES * 2)))
    assert code == 0
    assert "always failed, now always passes IN A RUN" in text
    assert "IMPROVEMENT" in text


def test_added_and_removed_cases_are_set_apart(compared):
    code, text = compared(result(case("same"), case("old")), result(case("same"), case("new", FAILS * 3)))
    assert code == 0
    assert "Added, so not compared: new Removed, so not compared: old" in text
    assert "· 1 case ·" in text


@pytest.mark.parametrize(
    ("edit", "what"),
    [
        ({"prompt_markdown": "Something else."}, "prompt"),
        ({"max_turns": 2}, "limits"),
        ({"graders": [TONE.model_copy(update={"weight": 2})]}, "graders"),
        ({"content_hash": "new"}, "context or grader code"),
        ({"data_hash": "new"}, "context or grader code or data"),
        ({"first": [run(0, graders=[verdict(), verdict("fired")])]}, "which graders count"),
    ],
)
def test_a_changed_case_is_set_apart(compared, edit, what):
    hashes = {"content_hash": "old", "data_hash": "old"}
    after = case("a", **{"first": FAILS * 2, **hashes, **edit})
    code, text = compared(result(case("a", PASSES * 2, **hashes)), result(after))
    assert code == 0
    assert f"Changed, so not compared: a: {what}" in text
    assert "NOTHING COMPARED" in text


def test_cases_of_one_name_pair_by_folder(compared):
    cases = [case("a", PASSES, dir="x"), case("a", FAILS, dir="y")]
    _, text = compared(result(*cases), result(*reversed(cases)))
    assert "a (x) 1.00 1.00" in text
    assert "a (y) 0.00 0.00" in text


def test_accents_pair_however_a_file_system_spells_them(compared):
    _, text = compared(result(case("na\u00efve")), result(case("nai\u0308ve")))
    assert "· 1 case ·" in text


BROKEN = {"ending": Ending.BROKEN, "error": "NameError"}


@pytest.mark.parametrize(
    "after",
    [
        case("a", [1, 1, run(None, **BROKEN)]),
        case("a", PASSES, without=[run(None, **BROKEN)]),
        CaseResult(name="test_file", dir=".", source="python", status="error", arms={"with": []}),
    ],
)
def test_a_case_that_has_become_broken_fails(compared, after):
    code, text = compared(result(case("a"), case("b")), result(after, case("b")))
    assert code == 1
    assert f"Now broken: {after.name}:" in text
    assert "BROKEN: 1 case" in text


def test_a_case_that_was_already_broken_has_no_score_to_compare(compared):
    before, after = (case("a", [*scores * 2, run(None, **BROKEN)]) for scores in (PASSES, FAILS))
    code, text = compared(result(before, case("b")), result(after, case("b")))
    assert code == 0
    assert "a: no measured run before or after" in text


def test_another_judge_is_no_regression(compared):
    def judged(score, judge):
        runs = [run(score, graders=[verdict(judge_votes=[bool(score)] * 2)]) for _ in range(6)]
        return result(case("a", runs), case("b"), suite={"resolved_judge_model": judge})

    code, text = compared(judged(1, "haiku-4"), judged(0, "haiku-5"))
    assert code == 0
    assert "a: the judge's model" in text
    assert "· 1 case ·" in text


def test_an_outage_is_no_regression(compared):
    after = result(case("a", [None] * 6), case("b", [1, None]), partial=True, partial_reason="api_error")
    code, text = compared(result(case("a", PASSES * 2), case("b")), after)
    assert code == 0
    assert "b 1.00 1.00 +0.00 3, 1" in text
    assert "a: no measured run after" in text
    assert "The result after is partial (api_error). Left out after: 7 runs" in text


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (
            {"suite": {"resolved_models": ["m1"]}},
            {"suite": {"resolved_models": ["m2"]}},
            "models differ: m1 before, m2",
        ),
        (
            {"suite": {"resolved_models": ["m1"]}},
            {"suite": {"model_override": "opus"}},
            "the default before, opus",
        ),
        (
            {"suite": {"judge_model": "haiku"}},
            {"suite": {"judge_model": "opus"}},
            "judges differ: haiku before",
        ),
        ({"suite": {"grants": "Write"}}, {"suite": {"grants": "none"}}, "grants differ: Write before"),
        ({}, {"claude_version": "3.0.0"}, "versions differ: 2.1.358 before, 3.0.0 after"),
        ({"scripted": True}, {}, "Only the result before is SCRIPTED"),
        ({"scripted": True}, {"scripted": True}, "Both results are SCRIPTED"),
        ({}, {"load_errors": [LoadProblem(case="b", file="f", message="m")]}, "after has 1 load error"),
    ],
)
def test_differences_in_set_up_are_called_out(compared, before, after, words):
    _, text = compared(result(case("a"), **before), result(case("a"), **after))
    assert words in text
    assert "· 1 case ·" in text


def test_a_reused_run_is_called_out(compared):
    then = "2026-10-30T08:00:00Z"
    _, text = compared(result(case("a", [run(started_at=then)])), result(case("a", [run(reused_from=then)])))
    assert "The results share 1 run" in text


def of_the_reference(**fields):
    """A document with only the fields that `claude plugin eval` writes."""
    grader = {"name": "tone", "passed": False, "weight": 1, "explanation": fields.pop("explanation", "no")}
    one = {"score": 0, "passed": False, "turns": 2, "error": None, "graders": [grader], **fields}
    return {
        "schemaVersion": 1,
        "startedAt": "2026-11-04T00:00:00.000Z",
        "suite": {"root": "/plugin", "ablation": "none"},
        "cases": [
            {
                "name": "a",
                "dir": "evals/a",
                "source": "prose",
                "promptMarkdown": "Write the notes.\r\n",
                "graders": [{"name": "tone", "type": "llm", "weight": 1, "config": {}}],
                "arms": {"with": [one] * 4},
            }
        ],
    }


@pytest.mark.parametrize(
    ("fields", "measured"),
    [
        ({}, True),
        ({"error": "exit 1: Reached maximum number of turns (1)"}, True),
        ({"error": "timed out after 6s"}, True),
        ({"graders": [], "aborted": {"server": "s", "tool": "t", "reason": "r"}}, True),
        ({"explanation": 'grader threw: case "a" grader focus file "x": path "x" does not exist'}, True),
        ({"error": "timed out after 6s", "turns": 0}, False),
        ({"error": "exit 1: API Error: 529", "graders": []}, False),
        ({"error": "exit 1: API Error: Connection dropped (ECONNRESET)"}, False),
        ({"error": "scaffold failed (exit 1): no", "graders": []}, False),
        ({"error": "interrupted"}, False),
        ({"skippedPaidGraders": True}, False),
        ({"explanation": "grader threw: judge call failed: API Error: 529"}, False),
    ],
)
def test_the_references_zeros_count_only_when_measured(compared, fields, measured):
    code, text = compared(result(case("a", [1] * 4, content_hash="ours")), of_the_reference(**fields))
    assert code == (1 if measured else 2)
    assert ("no measured run after" in text) != measured
    assert "plugin-eval before, claude plugin eval after" in text


def test_no_escape_is_printed(compared):
    _, text = compared(saying("a\x1b[2J\ud800b")[0], saying("a\x1b[2J\ud800b")[0])
    assert text.isprintable()
    assert "ab (ab) 0.00 0.00" in text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_shells_save_it(tmp_path, encoding):
    file = tmp_path / "result.json"
    file.write_text(result(case("a")).to_json(indent=2), encoding=encoding, newline="\r\n")
    assert compare.run(file, file) == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is not JSON"),
        (b"\xff\x00\x80", "is not JSON"),
        pytest.param(b"[" * 100_000, "is not JSON", id="deep"),
        (b"[]", "is not an eval result"),
        (b'{"cases": [], "schemaVersion": 2}', "schemaVersion 2"),
        (b'{"cases": [{"name": 1}]}', "cases.0.name: Input should be a valid string"),
        pytest.param(json.dumps(of_the_reference(score=7)).encode(), "7.0 is not between 0 and 1", id="7"),
        pytest.param(
            json.dumps(of_the_reference(score=float("nan"))).encode(), "nan is not between", id="nan"
        ),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(UserError, match=rf"(?s)bad\.json.*{message}"):
        compare.run(tmp_path / "bad.json", tmp_path / "bad.json")


def test_a_wrong_path_gets_advice(tmp_path):
    with pytest.raises(UserError, match=r"cannot read .*missing: No such file"):
        compare.run(tmp_path / "missing", tmp_path)
    (tmp_path / "latest").mkdir()
    (tmp_path / "latest" / "aggregate-result.json").touch()
    with pytest.raises(UserError, match=r"name one result, such as .*latest"):
        compare.run(tmp_path, tmp_path)
