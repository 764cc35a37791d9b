"""Which exceptions, returns and skips of a Python grader are verdicts."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval import Run
from pytest_plugin_eval.engine.grader_results import result_of
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.grading.grade import apply
from pytest_plugin_eval.grading.grader import from_python
from pytest_plugin_eval.grading.python.functions import load_graders
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.results.document import CaseResult, GraderResult, RunResult
from pytest_plugin_eval.results.scoring import Bar, conclude

SOURCE = """\
import ast, dataclasses, gzip, json, os, pathlib, re, runpy, subprocess, sys, unittest, urllib.error, pytest
from pytest_plugin_eval import *; from unittest.mock import Mock

@dataclasses.dataclass
class Order:
    total: int

def _says(run, text):
    assert text in run.last_message

def _has(run, text):
    return text in run.last_message

def _find(run):
    return re.search("42", run.last_message)
def _lacking(run): return [word for word in ["42"] if word not in run.last_message]
def _problem(run): return None if "42" in run.last_message else "the total is off"
NO_TOTAL = "no total"; open_own = lambda name: pathlib.Path(__file__).with_name(name).read_text()
@grader
def check(run):
{body}
"""
FILES = {"out.json": '{"sum": 41}', "list.json": "[41]", "bad.py": "undefined_name", "folder/a": ""}
FILES |= {
    "stderr.txt": "error: no input",
    "where.txt": "/path/to/report.md",
    "calc.py": "def add(numbers): ...",
}
READ = "reply = run.last_message\n"


def load(tmp_path, body):
    path = tmp_path / "checks.py"
    path.write_text(SOURCE.format(body=textwrap.indent(body, "    ")))
    return from_python(*load_graders(path))


def outcome(tmp_path, body):
    def judge_is_down(request):
        raise NotMeasuredError(Ending.JUDGE_ERROR, "529 overloaded")

    run = Run.sample("It is 41.", files=FILES)
    (tmp_path / "expected.json").write_text('{"total": 42,}')
    result = result_of(apply(load(tmp_path, body), run, judge_is_down))
    return result.error or ("passed" if result.passed else "failed")


@pytest.mark.parametrize(
    "body",
    [
        'json.loads(run.read_text("out.json"))["total"]',
        "json.loads(run.last_message)",
        'json.loads(run.read_text("list.json")).items()',
        'json.loads(run.read_text("list.json"))["total"]',
        'Order(**json.loads(run.read_text("out.json")))',
        're.search("42", run.last_message).group()',
        're.compile(run.last_message + "(")',
        'ast.parse(run.last_message + "(")',
        'assert_regex(run, run.read_text("list.json")[:2])',
        'import http.cookies\nhttp.cookies.SimpleCookie()[run.last_message] = "x"',
        "eval(run.last_message.split()[0])",
        "run.tool_calls[0]",
        "next(iter(run.skills))",
        "1 / len(run.tool_calls)",
        "for skill in run.skills:\n    last = skill\nassert last",
        'gzip.decompress(run.read_bytes("out.json"))',
        '(run.workspace / "folder").read_text()',
        'runpy.run_path(str(run.workspace / "bad.py"))',
        'subprocess.run(["./never-written.sh"], cwd=run.workspace)',
        'subprocess.run("cd . && ./never-written.sh", shell=True, check=True, cwd=run.workspace)',
        'unittest.TestCase().assertIn("42", run.last_message)',
        'raise ExceptionGroup("two", [KeyError(run.last_message), AssertionError("b")])',
        'sys.exit("42" not in run.last_message)',
        'return _says(run, "42")',
        'assert ExecResult(returncode=1, stdout="", stderr="")',
        'import contextlib\nwith contextlib.chdir(run.workspace):\n    open("never-written.json")',
        'import yaml\nyaml.safe_load(run.last_message + ": pip install: [")',
        'found = next(iter(run.tool_calls), "")\nassert found.name',
        "ast.parse(run.last_message[:2]).body[0].name",
        'found = {}\nfound.update(json.loads(run.read_text("out.json")))\nfound["total"]',
        'found = {}\nif "42" in run.last_message:\n    found["total"] = 42\nfound["total"]',
        'found = {}\ndef note():\n    found.update(dict.fromkeys(run.skills))\nnote()\nfound["greet"]',
        "import contextlib\nwith contextlib.chdir(run.workspace):\n"
        '    json.loads(pathlib.Path("bad.py").read_text())',
        'if "42" not in run.last_message:\n    raise ValueError("wrong total")',
        'def complain():\n    raise ValueError("wrong total")\n'
        'if "42" not in run.last_message:\n    complain()',
        "sys.path.append(str(run.workspace))\ntry:\n    import calc\n    calc.subtract\n"
        'finally:\n    sys.path.pop()\n    del sys.modules["calc"]',
        'json.loads(run.read_text("out.json"))["sum"] in run.last_message or pytest.fail("no")',
        '(run.workspace / run.read_text("where.txt")).read_text()',
        'copy = run.workspace.with_suffix(".copy")\nrun.workspace.rename(copy)\ntry:\n'
        '    (copy / "report.md").read_text()\nfinally:\n    copy.rename(run.workspace)',
        'runpy.run_path(str(run.workspace / "calc.py"))["add"](1, 2)',
        'import contextlib, sqlite3\nwith contextlib.closing(sqlite3.connect(":memory:")) as db:\n'
        '    db.cursor().execute(f"create table s(a{run.turns})")\n    db.execute("select b from s")',
        "rows = []\nadd = rows.append\nfor skill in run.skills:\n    add(skill)\nrows[0]",
        "import contextlib\n@contextlib.contextmanager\ndef cd(path):\n    with contextlib.chdir(path):\n"
        '        yield\nwith cd(run.workspace):\n    open("never-written.json")',
        'import collections\nrow = collections.namedtuple("Row", run.last_message[:2], module="csv")(1)\n'
        "assert row.amount",
        'verdict = dict(text="FAIL: wrong total")\nreturn verdict["text"]',
        'assert run.turns\nverdict = dict(text="FAIL: wrong total")\nreturn verdict["text"]',
        'assert run.turns\nreturn {1: "Error: wrong total"}[run.turns]',
        'import jsonschema\njsonschema.validate(1, {"type": run.last_message})',
        'import jsonschema\njsonschema.Draft7Validator.check_schema({"type": run.last_message})',
        'names = {}\nexec(f"def root(): return math.sqrt({run.turns})", names)\nnames["root"]()',
        'names = {}\nexec(run.read_text("calc.py"), names)\nnames["add"](1, 2)',
    ],
)
def test_what_wrong_output_can_raise_is_a_failed_verdict(tmp_path, body):
    assert outcome(tmp_path, body) == "failed"


@pytest.mark.parametrize(
    "body",
    [
        "undefined_name",
        "run.last_mesage",
        "run.last_message.lowr()",
        "run.tool_calls()",
        'assert "42" in run',
        "json.lods",
        'assert_regex(run.last_message, "42")',
        'assert re.search("42", run)',
        "assert run.tokens < 50000",
        'assert run.tokens["output"]',
        'import jsonschema\njsonschema.validate(run.turns, {"type": "whole"})',
        'from PIL import ImageFont\nImageFont.truetype("no-such-font.ttf")',
        'path = os.path.dirname(__file__) + "/expected.json"\nwith open(path) as file:\n    json.load(file)',
        'assert_regex(run, "42", flag="i")',
        'assert_regex(run, "42", **{"flag": "i"})',
        "_says(run)",
        "import no_such_package",
        're.compile("(")',
        'pattern = "("\nfor word in run.last_message.split():\n    assert_regex(run, pattern)',
        'assert_regex(run, f"({run.turns}")',
        'os.environ["NO_SUCH_VARIABLE"]',
        'open("no-such-file.json")',
        'subprocess.run(["no-such-program"], cwd=run.workspace)',
        'subprocess.run("cd . && no-such-program out.json", shell=True, check=True, cwd=run.workspace)',
        'import sqlite3\nsqlite3.connect(":memory:").execute("select * from expected")',
        'expected = {"total": 41}["totl"]\nassert str(expected) in run.last_message',
        "raise NotImplementedError",
        'assert eval("lambda text: undefined_name in text")(run.last_message)',
        f'{READ}import yaml\nassert yaml.safe_load(open_own("expected.json") + ":: [")["total"] in reply',
        f'{READ}for line in open_own("expected.json").splitlines():\n    assert json.loads(line) in reply',
        f'{READ}wanted = dict(total="41")\nassert wanted["totl"] in reply',
        f"{READ}wanted = 41\nassert wanted in reply",
        f'{READ}import shutil\nshutil.copy(pathlib.Path(__file__).with_name("absent.py"), run.workspace)',
        '(run.workspace / "/no/such/file").read_text()',
        "assert run.ending == Ending.SUCCESS",
        'assert re.search("(41)", run.last_message).group(2)',
        'import csv\ncsv.DictReader(run.last_message.splitlines(), sep=",")',
        'import configparser\nconfigparser.ConfigParser(dict(a=run.last_message)).get_int("DEFAULT", "a")',
        'json.loads(run.workspace / "out.json")',
        'run.read_bytes("out.json").split(",")',
        'with open(run.workspace / "out.json") as file:\n    pass\njson.load(file)',
        "import shutil\nshutil.copytree(os.path.dirname(__file__), run.workspace)",
        "assert Order(total=run.turns).totl",
        "assert run.last_message.text",
        "assert run.last_message.decode()",
        'assert any(file.suffix == ".json" for file in run.created_files)',
        'json.load(run.read_text("out.json"))',
        'subprocess.run([sys.executable, "-m", "pyright"], check=True, cwd=run.workspace)',
        'raise urllib.error.URLError("no route")',
        'raise RuntimeError("no service") from ConnectionRefusedError()',
        'raise subprocess.TimeoutExpired("lint", 1)',
        'raise ExceptionGroup("two", [KeyError("a"), NameError("b")])',
        'return json.loads(run.read_text("out.json")).get("total")',
    ],
)
def test_what_no_run_can_cause_breaks_the_grader(tmp_path, body):
    assert outcome(tmp_path, body) == "broken"


SQL = (
    "import contextlib, sqlite3\n"
    'with contextlib.closing(sqlite3.connect(f"file:{run.turns}?mode=memory", uri=True)) as db:\n    '
)
XML = 'import xml.etree.ElementTree as ET\nroot = ET.fromstring(f"<a>{run.last_message}</a>")\n'


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (SQL + 'assert db.execute("selct 1").fetchone()', "broken"),
        (SQL + 'assert (db\n        .execute("select 1 from")\n        .fetchone())', "broken"),
        (SQL + 'assert db.execute("select lenght(?)", [run.last_message])', "broken"),
        (SQL + 'rows = lambda query: db.execute(query)\n    assert rows("select 1; select 2")', "broken"),
        (SQL + 'for query in ["select 1", "selct 2"]:\n        assert db.execute(query)', "broken"),
        (SQL + "assert db.execute(run.last_message)", "failed"),
        (SQL + "query = run.last_message\n    assert db.execute(query)", "failed"),
        (SQL + 'assert db.execute(f"select {run.last_message}")', "failed"),
        (SQL + 'assert db.execute("select total from orders")', "failed"),
        (
            SQL + 'db.execute("create view v as select odd(1)")\n    assert db.execute("select * from v")',
            "failed",
        ),
        (XML + 'assert root.findall("//total")', "broken"),
        (XML + 'assert root.findtext("total/@unit")', "broken"),
        (XML + 'assert root.findall("total[")', "broken"),
        (XML + 'assert root.findall("/" + run.last_message)', "failed"),
        (XML + 'assert root.find("total").text', "failed"),
        (XML + 'assert root.findall("svg:a", {"x": run.last_message})', "failed"),
    ],
)
def test_a_malformed_query_is_the_fault_of_whoever_wrote_it(tmp_path, body, expected):
    assert outcome(tmp_path, body) == expected


@pytest.mark.parametrize("handler", ["pass", 'raise AssertionError("impolite")'])
def test_a_grader_cannot_make_a_score_of_the_judges_outage(tmp_path, handler):
    body = f'try:\n    assert_llm(run, "It is polite.")\nexcept Exception:\n    {handler}'
    assert outcome(tmp_path, body) == "outage"


@pytest.mark.parametrize(
    "body",
    [
        '"42" in run.last_message',
        'run.turns == 2, "too few"',
        '"42" in run.last_message and run.turns == 1',
        'run.last_message.startswith("42")',
        're.search("42", run.last_message)',
        'all(word in run.last_message for word in "ab")',
        '_has(run, "42")',
        'run.exec(["python", "-m", "unittest"])',
        'assert ("42" in run.last_message, "wrong total")',
        'assert (word in run.last_message for word in "ab")',
        'if "42" not in run.last_message:\n    AssertionError("wrong total")',
        'is_right = "42" in run.last_message',
        'assert (run.workspace / "report.md").exists',
        'assert run.workspace / "docs" / "report.md"',
        'assert "42" or "forty-two" in run.last_message',
        "assert run.turns, 42",
        'assert run.workspace.glob("*.md")',
        'found = (run.workspace / "docs").glob("*.md")\nassert found',
        'return bool(run.workspace.glob("*.md"))',
        'assert run.turns and re.finditer("42", run.last_message)',
        "assert filter(None, run.tool_calls)",
        "assert run.last_message.strip().isdigit",
        "assert all(line.isdigit for line in run.last_message.splitlines())",
        'path = run.workspace / "report.md"\nassert path.is_file',
        'text = run.read_text("out.json").lower()\nassert text.find("42")',
        'return str("42" in run.last_message)',
        'if "42" not in run.last_message:\n    ValueError("wrong total")',
        'return re.search("42", run.last_message)',
        'found = re.search("42", run.last_message)\nreturn found',
        "return _find(run)",
        'if "42" in run.last_message:\n    return True',
        'if "42" not in run.last_message:\n    return "FAIL: wrong total"',
        'if "42" not in run.last_message:\n    return "the total is off"',
        'if not _has(run, "42"):\n    return "the total is off"',
        'assert run.turns\nif "42" not in run.last_message:\n    return f"got {run.last_message}"',
        'assert [word in run.last_message for word in "ab"]',
        'assert llm_score(run, "It is warm.")',
        're.findall("42", run.last_message)',
        'assert run.turns\nreturn "ok" if "42" in run.last_message else "missing the total"',
        'try:\n    json.loads(run.last_message)\nexcept ValueError: return "that is no JSON"',
        'if not run.tool_calls:\n    return "no total in the reply"\nassert run.skills',
        'if "42" not in run.last_message:\n    return "not all totals are there"\nassert run.turns',
        'lacks = run.deleted_files\nif lacks:\n    return f"lacks {lacks}"\nassert run.turns',
        'if not run.created_files:\n    return "no output"\nassert "42" in run.last_message',
        'assert run.turns\nreturn "\u2705 total" if "42" in run.last_message else "\u274c total"',
        'os.path.isfile(run.workspace / "report.md")',
        '{"42"}.issubset(run.last_message.split())',
        'report = run.workspace / "report.md"\nassert report',
        'result = run.exec(["python", "total.py"])',
        "assert run.turns == 42 or 43",
        'assert any(["42" in run.last_message, "forty-two"])',
        'assert re.findall("42", run.last_message) is not None',
        'assert run.exec(["python", "total.py"]).stdout.find("42")',
        "_lacking(run)",
        'if not run.created_files:\n    return "the agent skipped it"\nassert run.turns',
        'if run.turns > 3:\n    return "that is not fine"\nassert run.turns',
        'if "TODO" in run.last_message:\n    return "a TODO is left"\nassert run.turns',
        'if run.turns > 3:\n    print(run.turns); return "zu viele"\nassert run.turns',
        'assert run.turns\nif run.turns == 1: return "ok"\nreturn "too many turns"',
        'assert run.turns\nreturn "ok" if run.turns < 3 else "too long"',
        'assert run.turns\nreturn ", ".join(_lacking(run)) or "ok"',
        'assert run.turns; note = "ok"\nif run.skills: note = "a skill fired"\nreturn note',
        'for call in run.tool_calls:\n    if call.is_error: return f"{call.name} broke"\nassert run.turns',
        "assert run.turns\nreturn _problem(run)",
        'errors = ""\nif "42" not in run.last_message: errors += "no total"\nreturn errors',
        'right = "42" in run.last_message\nreturn f"correct: {right}"',
        'return json.dumps({"passed": _has(run, "42")})',
        'assert run.turns\nstatus = "PASS" if _has(run, "42") else "FAIL"\nreturn f"Total: {status}"',
        'assert run.turns; lacks = [w for w in ["42"] if w not in run.last_message]\n'
        "if lacks: return lacks[0]",
        '(run.workspace / "out.json").exists',
        'return "42" in run.last_message, "the total"',
        'return ValueError("wrong total")',
        'if "42" not in run.last_message:\n    return run.last_message[:80]',
        "assert run.turns\nif problem := _problem(run):\n    return problem",
        "assert run.turns\nif run.skills:\n    return NO_TOTAL",
        'return "good" if "42" in run.last_message else "bad"',
        'return ", ".join(word for word in ["42"] if word not in run.last_message)',
    ],
)
@pytest.mark.filterwarnings("ignore:assertion is always true")
def test_a_check_that_cannot_fail_is_an_error_before_any_run(tmp_path, body):
    with pytest.raises(LoadError, match=r"checks.py:(21|22|23): .*assert"):
        load(tmp_path, body)


@pytest.mark.parametrize(
    "body",
    [
        '_says(run, "41")',
        'return _says(run, "41")',
        'json.loads(run.read_text("out.json"))',
        'json.loads(run.read_text("out.json"))["sum"]',
        'import copy\nassert "41" in copy.deepcopy(run).last_message',
        'return assert_regex(run, "41")',
        'import glob\nassert glob.glob(str(run.workspace / "*.json"))',
        'assert list(run.workspace.glob("*.json")) and (run.workspace / "out.json").suffix',
        'found = run.workspace.glob("*.json")\nfound = list(found)\nassert found',
        "import xml.etree.ElementTree as ET\ntext = run.last_message\n"
        'text = ET.fromstring(f"<a><b><c>{text}</c></b></a>")\nassert text.find("b")',
        'assert run.last_message.find("41") >= 0',
        "def filter(text):\n    return text\nassert filter(run.last_message)",
        "assert run.turns\nreturn str(run.turns)",
        'assert [word == "41." for word in run.last_message.split() if "4" in word]',
        'assert run.turns\nreturn "short" if run.turns < 3 else "long"',
        'assert run.turns\nreturn ", ".join(run.created_files) or "no files"',
        'if run.arm == "without":\n    return "the baseline"\nassert run.turns\nreturn "it spoke"',
        'if "41" in run.last_message:\n    return "digits"\nelif run.turns:\n    return "words"\n'
        'else:\n    pytest.fail("no total")',
        'try:\n    json.loads(run.last_message)\nexcept ValueError:\n    return "prose"\n'
        'else:\n    pytest.fail("JSON")',
        'try:\n    json.loads("1")\n    return "it parses"\nexcept ValueError:\n    pytest.fail("no JSON")',
        'if run.skills:\n    return\njson.loads(run.read_text("out.json"))\nreturn "it parses"',
        'if run.skills:\n    _says(run, "42")\n    return "by skill"\n_says(run, "41")\nreturn "by hand"',
        'said = run.last_message\nassert "41" in said\nreturn said or "nothing"',
        'assert run.turns\nsaid = run.last_message\nreturn said if len(said) < 80 else said[:80] + "..."',
        'assert run.turns\nreturn "PASS: no skill" if not run.skills else "passed with a skill"',
        'if run.skills:\n    assert run.tool_calls\n    how = "by skill"\n'
        'else:\n    assert run.turns\n    how = "by hand"\nreturn how',
        'total = json.loads(run.read_text("out.json"))["sum"]\nreturn f"the sum is {total}"',
        'return next(word for word in run.last_message.split() if "41" in word)',
        'found = re.search("41", run.last_message)\nassert found\nreturn found[0] if found else None',
        "assert run.turns\nif run.created_files:\n    return run.created_files[0]",
        'assert run.turns\nreturn "with plugin" if run.arm == "with" else "baseline"',
        'check = Mock()\nif run.skills:\n    check.is_in("4", run.skills)\n    return "skill"\n'
        'check.is_in("41", run.last_message)\nreturn "reply"',
        'ran = Mock(stderr="\\nFAILED (failures=1)")\nassert run.turns and "failures=1" in ran.stderr\n'
        "return ran.stderr.splitlines()[-1]",
        'words = {word: word for word in run.last_message.split() if word}\nreturn words["41."]',
        "note = run.last_message\nnote = note[:5]\nassert run.turns\nreturn note",
        'assert run.turns\nreturn f"Error handling took {run.turns} turns"',
        'said = run.read_text("stderr.txt")\nassert "error: no" in said\nreturn said',
        'try:\n    int(run.last_message)\nexcept ValueError:\n    assert run.turns\n    return "in prose"',
        'assert not run.skills\nreturn f"failed: {len(run.skills)}"',
        'assert run.turns\nif run.turns < 3:\n    return "correct, and short"',
        'assert run.turns\nreturn "ok" if run.skills else f"ok, in {run.turns} turns"',
        'try:\n    json.loads(run.last_message)\nexcept ValueError:\n    return "prose"\npytest.fail("JSON")',
        'if "41" in run.last_message:\n    return "ok: digits"\nassert "forty-one" in run.last_message',
        'if not run.skills:\n    return "no skill to check"\nassert run.tool_calls',
        '"41" in run.last_message or pytest.fail("wrong total")',
        'with pytest.raises(TypeError) as raised:\n    run.turns < "1"\nraised.match("not supported")',
        'found = re.search("41", run.last_message)\nassert found\nreturn found[0]',
    ],
)
@pytest.mark.filterwarnings("ignore:Testing an element's truth value")
def test_sound_graders_stay_legal(tmp_path, body):
    assert outcome(tmp_path, body) == "passed"


def test_a_grader_that_tests_and_has_no_check_cannot_pass_with_text(tmp_path):
    body = 'return {True: "good", False: "poor"}["42" in run.last_message]'
    assert outcome(tmp_path, body) == "broken"


def test_a_checkers_complaint_fails_the_run_unless_the_grader_expected_it(tmp_path):
    body = 'ran = Mock(stdout="FAIL: wrong total")\nassert run.turns and ran.stdout\nreturn ran.stdout'
    assert outcome(tmp_path, body) == "failed"


def run_of(marks):
    graders = [
        GraderResult(
            name=str(number),
            passed=mark == "pass",
            weight=1,
            explanation="",
            error=None if mark != "skip" else "skipped",
        )
        for number, mark in enumerate(marks)
    ]
    if "skip" in marks:
        return RunResult(graders=graders, ending=Ending.SKIPPED, error="not here")
    return RunResult(graders=graders, score=marks.count("pass") / len(marks))


runs = st.lists(
    st.lists(st.sampled_from(["pass", "fail", "skip"]), min_size=2, max_size=2), min_size=1, max_size=3
)


@settings(derandomize=True, deadline=None, database=None)
@given(runs, runs)
def test_a_skip_hides_no_failure_and_makes_no_pass(first, second):
    arms = {"with": list(map(run_of, first)), "without": list(map(run_of, second))}
    case = CaseResult(name="c", dir=".", source="prose", arms=arms)
    case = conclude(case, Bar(required=("0",)))
    has_skip = any("skip" in marks for marks in first + second)
    if any("fail" in marks for marks in first):
        assert case.status == "failed"
    else:
        assert case.status == ("skipped" if has_skip else "passed")
    assert (case.aggregates.score is None) == any("skip" in marks for marks in first)
