"""What a session prints and writes, with and without workers."""

import html
import json
import re
import subprocess
import sys
import threading
import xml.etree.ElementTree as ET

import pytest
from harness import REPOSITORY, has_plugin, regex, tool_used, wait_until

from pytest_plugin_eval import call


@pytest.fixture
def suite(project, model):
    project.case("helps", graders={"greets": regex("hello"), "fired": tool_used("Skill")}, runs=2)
    project.case("fails", graders={"bye": regex("goodbye")})
    project.case("typo", max_trns=3)
    model.agent = lambda request: (
        [call("Skill", skill="demo:greet"), "hello <b>"] if has_plugin(request) else "hi"
    )
    return project


def test_workers_change_nothing_and_every_reporter_sees_one_entry_a_case(suite, model):
    results = []
    for workers in ("0", "4"):
        model.forget()
        reports = (
            "--junitxml=junit.xml",
            "--html=page.html",
            "--self-contained-html",
            "--eval-reuse",
            "none",
        )
        outcome = suite.evals("-n", workers, *reports).expect(1, "1 failed, 1 passed, 1 error", "[100%]")
        assert len(model.runs) == 6
        assert re.search(r"helps\[without-2\]  0\.00  \$0\.01", outcome.stdout)
        assert re.search(r"helps +1\.00 +0\.00 +\+1\.00", outcome.stdout)
        outcome.expect(
            1, "evals/typo/prompt.md:3", "max_turns", "/goodbye/ not found", "hello <b>", "demo:greet"
        )
        assert "runs/fails/with-1/trace.jsonl" in outcome.stdout
        results.append(outcome.figures)

        junit = ET.parse(suite.root / "junit.xml").find("testsuite")
        assert [junit.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
        properties = {
            each.get("name"): each.get("value") for each in junit.find("*[@name='helps']").iter("property")
        }
        assert (properties["score"], properties["delta"]) == ("1.0", "1.0")
        page = re.search(r'data-jsonblob="(.*?)"', (suite.root / "page.html").read_text(), re.DOTALL)[1]
        tests = json.loads(html.unescape(page))["tests"]
        assert [len(rows) for rows in tests.values()] == [1, 1, 1]
        assert "with 1.00" in str(tests["evals/helps/prompt.md::helps"])
        summary = (suite.root / "page.html").read_text()
        assert "Plugin evals failed: 1 of 3 cases passed" in summary
        link = re.search(r'href="([^"]+)">Open the report', summary)[1]
        assert (suite.root / link).samefile(outcome.folder / "report.html")
    assert results[0] == results[1]
    assert "hello &lt;b&gt;" in (outcome.folder / "report.html").read_text()
    suite.git("init")
    assert "results" not in suite.git("status", "--short", "--untracked-files=all")


def test_output_options(suite):
    suite.write("summary.md", "Earlier step\n")
    places = ("--eval-output-dir", "out", "--eval-report", "site/r.html", "--eval-summary", "summary.md")
    outcome = suite.evals(
        "-k", "helps", "--eval-runs", "1", "--eval-json=-", "-p", "no:xdist", *places
    ).expect(0)
    assert json.loads(outcome.stdout) == json.loads((suite.root / "out/aggregate-result.json").read_text())
    assert "1 passed" in outcome.stderr
    assert "helps" in (suite.root / "site/r.html").read_text()
    assert re.match(r"Earlier step\n.*helps", (suite.root / "summary.md").read_text(), re.DOTALL)
    assert not (suite.root / "evals/results").exists()


def test_ini_keys_are_defaults_for_the_options(suite, model):
    keys = 'eval_threshold = 0\neval_runs = 2\neval_ablation = "none"\neval_allow_tools = ["Write"]\n'
    suite.write("pyproject.toml", f"[tool.pytest.ini_options]\n{keys}")
    suite.evals("-k", "fails", "--eval-runs", "1").expect(0)
    [request] = model.runs
    assert "Write" in request.tools


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--eval-threshold", "80"], "needs a number from 0 to 1"),
        (["--eval-json", "evals"], "ends in .json"),
        (["--eval-reuse", "basline"], "did you mean 'baseline'?"),
        (["--eval-allow-tools", "write"], "did you mean 'Write'?"),
        (["--eval-ablation", "none", "--eval-min-delta", "0.1"], "need a second arm"),
        (["--eval-against", "no-such-ref"], "neither a folder nor a ref"),
        (["-o", "eval_runs=many"], "eval_runs"),
        (["-o", "eval_mocks=off"], "only from the command line"),
        (["-n", "1", "--dist", "each"], "--dist each"),
        (["-d", "--tx", "socket=127.0.0.1:9"], "-o testpaths=evals"),
    ],
)
def test_a_bad_option_is_a_usage_error(suite, model, arguments, message):
    suite.evals(*arguments).expect(4, message)
    assert not model.agent_requests


def test_an_unrelated_run_imports_only_the_entry_modules(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    ours = {name.split('.')[-1] for name in sys.modules if 'pytest_plugin_eval.' in name}\n"
        "    assert ours == {'adapter', 'entry', 'hooks', 'options'}\n"
        "    assert not {'pydantic', 'yaml', 'httpx2', 'mcp'} & sys.modules.keys()\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_only_the_adapter_imports_pytest():
    package = REPOSITORY / "pytest_plugin_eval"
    importing = [
        file for file in package.rglob("*.py") if re.search(r"(import|from) _?pytest\b", file.read_text())
    ]
    assert {file.relative_to(package).parts[0] for file in importing} == {"adapter"}


def test_an_idle_worker_makes_the_runs_that_are_queued_behind_a_slow_one(project, model):
    project.case("a", "Slow.", runs=2)
    project.case("b", runs=3)
    first = threading.Lock()

    def agent(request):
        if "Slow." in request.text and first.acquire(blocking=False):
            wait_until(lambda: len(model.runs) == 5)
        return "hello"

    model.agent = agent
    project.one_arm("-n", "2").expect(0, "2 passed")
    assert len(model.runs) == 5


@pytest.mark.parametrize("workers", ["0", "1"])
def test_warnings_and_mocked_servers_are_named_before_the_first_run(project, workers):
    project.write(".mcp.json", {"mcpServers": {"shop": {"command": "false"}}})
    project.case("one/same", allowed_tools=["Bash"])
    project.case("two/same")
    before = project.one_arm("-n", workers).expect(0).stdout.partition("same[with-1]")[0]
    for said in ("not granted: Bash", "is named same too", "plugin_demo_shop[not started: no mock]"):
        assert said in before
