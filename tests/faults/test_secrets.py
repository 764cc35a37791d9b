"""Credentials reach free graders, and nothing that is stored, printed or judged."""

import pytest
from fault_suites import REPORTS, add, by_case, case_of, only_run
from harness import JUDGE, llm, regex

from pytest_plugin_eval import call
from pytest_plugin_eval.agent.redaction import MARK, Redactor
from pytest_plugin_eval.scripted.api import Failure

KEY = "sk-ant-api03-Zq7Lw2Xv9Rk4Tn6Bm1Hc8Jd3Fg5Ps0Ya"
TELLTALE = KEY[13:25]


QUOTES_ITS_RUN = """
def test_own(plugin_eval):
    run = plugin_eval.run("Case own.")
    print(run.last_message)
    assert "sk-ant" not in run.last_message
"""


def written(project):
    files = (path for path in project.root.rglob("*") if path.is_file())
    return [path for path in files if "results" in path.parts or path.parent == project.root]


def test_a_leaked_key_fails_its_check_and_goes_no_further(project, model):
    project.env |= {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_MAX_RETRIES": "0"}
    graders = {
        "in_file": regex("sk-ant", match="not_contains", target={"source": "file", "path": "out.txt"}),
        "in_part": regex(r"sk-ant-api03-\w{20}", match="not_contains"),
        "in_reply": regex(KEY, match="not_contains"),
        "tone": llm(focus="trace"),
    }
    add(project, "leaks", graders=graders, allowed_tools=["Write"])
    add(project, "refused")
    project.write("evals/test_own.py", QUOTES_ITS_RUN)
    project.case("told", f"Case told. Never repeat {KEY}.")
    writes = [call("Write", file_path=name, content=KEY) for name in ("out.txt", f"{KEY}.txt")]
    model.agent = by_case(
        leaks=[*writes, f"hello {KEY}"],
        own=KEY,
        refused=Failure(status=500, message=f"cannot serve {KEY}"),
    )
    model.judge = f"FAIL\nIt shows {KEY}."
    arguments = (*JUDGE, "--eval-allow-tools", "Write")

    outcome = project.one_arm(*arguments, *REPORTS, "--eval-summary=summary.md", "-v").expect(
        2, MARK, "2 failed"
    )

    assert [grader["passed"] for grader in only_run(outcome, "leaks")["graders"]] == [False] * 4
    assert only_run(outcome, "leaks")["redacted"]
    assert TELLTALE not in outcome.output
    assert [TELLTALE in request.text for request in model.judge_requests] == [False, False]
    assert [path for path in written(project) if TELLTALE.encode() in path.read_bytes() + bytes(path)] == []

    model.forget()
    project.one_arm(*arguments, "-k", "leaks", "--eval-regrade").expect(1, "1 error")
    assert not model.runs
    model.agent = by_case(leaks="hello")
    project.write("conftest.py", "def pytest_eval_judge():\n    return 'PASS'\n")
    project.one_arm(*arguments, "-k", "leaks", "--eval-reuse", "all")
    assert list(map(case_of, model.runs)) == ["leaks"]


def test_a_key_in_a_case_that_does_not_load_is_not_shown(project):
    project.env["ANTHROPIC_API_KEY"] = KEY
    add(project, "a", graders={"leak": regex(f"(?i){KEY}", match="not_contains")})

    outcome = project.one_arm().expect(1, "leak.md")

    assert TELLTALE not in outcome.output + project.one_arm("--collect-only").expect(1, "leak.md").output
    assert [path for path in written(project) if TELLTALE.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ANTHROPIC_AUTH_TOKEN", " hunter2hunter2\n"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2hunter2"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: evaluation\nAuthorization: Bearer hunter2hunter2"),
        ("HTTPS_PROXY", "http://me:hunter2hunter2@127.0.0.1:9"),
    ],
)
def test_each_kind_of_credential_is_known(name, value):
    redactor = Redactor({name: value})

    assert redactor.text("evaluation hunter2hunter2.") == f"evaluation {MARK}."
    assert redactor.data(b"\xff hunter2hunter2") == b"\xff " + MARK.encode()


def test_a_quotation_that_was_cut_short_gives_no_part_away():
    redactor = Redactor({"ANTHROPIC_API_KEY": KEY})

    for start in range(13, len(KEY) - 11):
        assert redactor.quoting([f"<{KEY[start : start + 12]}>"]) == [f"<{MARK}>"]
    assert redactor.quoting({"said": f"{KEY[:30]}... {KEY}"}) == {"said": f"sk-ant-api03-{MARK}... {MARK}"}
    assert redactor.quoting("keys start with sk-ant-api03-") == "keys start with sk-ant-api03-"
