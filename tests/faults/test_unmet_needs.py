"""A failure is no score if the plugin asked for something that the machine or the set-up did not give."""

import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
from harness import needs_sandbox, tool_used

from pytest_plugin_eval import Run, call, say
from pytest_plugin_eval.agent.confinement.shell import spare_side_requests
from pytest_plugin_eval.agent.instructions import Instructions
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.scripts.of_run import scripts_of_agent
from pytest_plugin_eval.agent.unmet_needs import unmet_needs
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.mocks.mock_set import Declared, MockServer, MockSet
from pytest_plugin_eval.model.grants import Grants, parse_rule
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.plugin.finding import read_plugin

SKILL = """---
name: slides
description: Makes slides
---
Run `pip install python-pptx`, then `slidemaker deck.md` or `npx decklint`. Ask https://api.slides.test.

```python
import pptx
from helpers import theme
from deck import pages
from playwright.sync_api import sync_playwright
const docx = require('docx')
```

Write `layout.py`. Check it with `count.sh`, and set `pages=$(wc -l)`.
Unlike frobnicate, `sh` is always there. The Tracker MCP server knows the title: `get_title` or `get_owner`.
"""
NO_FILE = "FileNotFoundError: [Errno 2] No such file or directory: 'slidemaker'"
FIRED = ToolCall(name="Skill", input={"skill": "slides"})


def bash(command, result, blocked=None, is_error=True):
    report = {"blocked_hosts": [blocked]} if blocked else {}
    return ToolCall(name="Bash", input={"command": command}, result=result, is_error=is_error, report=report)


@pytest.fixture
def needs_of(project, tmp_path):
    project.write("skills/slides/SKILL.md", SKILL)
    project.write("skills/slides/helpers/__init__.py", "")
    project.write("skills/slides/helpers/docx.py", "")
    project.write("skills/slides/helpers/pptx.py", "")
    project.write("skills/slides/more.md", "Convert it with `deck2pdf`.")
    project.write("scripts/draw.py", "import cairo")
    project.write("scripts/count.sh", "pagecount deck.pdf 2>/dev/null | wc -l")
    project.write("scripts/fill.py", "print('pypdf is not installed. First pip install pypdf')")
    folder = RunFolder(tmp_path / "run")
    folder.workspace.mkdir(parents=True)

    def needs_of(*calls, offline=False, withheld=(), servers=()):
        grants = Grants(allowed=(parse_rule("Bash"),), disallowed=frozenset(["WebFetch"] * offline))
        mocks = MockSet(
            servers=servers, unmocked=tuple(Declared(plugin="demo", server=name) for name in withheld)
        )
        case = SimpleNamespace(agent=None, plugins_with_dependencies=())
        job = Job(case=case, grants=grants, plugins=(read_plugin(project.root),), mocks=mocks)
        run = Run.sample(files={"deck.py": ""})
        vars(run)["conversation"] = list(calls)
        scripts = scripts_of_agent(calls, job.plugins, folder)
        return "\n".join(unmet_needs(job, run, Instructions(job, run, scripts, folder.workspace)))

    return needs_of


@pytest.mark.parametrize(
    ("command", "need"),
    [
        (bash("slidemaker a", "/bin/bash: line 1: slidemaker: command not found"), "slidemaker"),
        (bash("sh a.sh", "a.sh: 1: slidemaker: not found\ndone", is_error=False), "slidemaker"),
        (bash("which slider slidemaker 2>/dev/null", ""), "slidemaker"),
        (bash("cd a && command -v slidemaker || echo no", "no", is_error=False), "slidemaker"),
        (bash("slidemaker a 2>/dev/null || true", "", is_error=False), "slidemaker"),
        (bash("bash $R/scripts/count.sh", "0", is_error=False), "pagecount"),
        (bash("node a.js", "Error: spawnSync slidemaker ENOENT"), "slidemaker"),
        (bash("python3 a.py", f"    raise child_exception_type(errno_num)\n{NO_FILE}"), "slidemaker"),
        (bash("python3 a.py", "ModuleNotFoundError: No module named 'pptx'"), "the library pptx"),
        (
            bash("python3 $R/scripts/draw.py", "ModuleNotFoundError: No module named 'cairo'"),
            "the library cairo",
        ),
        (bash("node a.js", "Error: Cannot find module 'docx'"), "the library docx"),
        (bash("python3 a.py", "Error: BrowserType.launch: Executable doesn't exist at /a"), "playwright"),
        (bash("curl -s api.slides.test", "", "api.slides.test", is_error=False), "api.slides.test"),
        (bash("pip install python-pptx", "ERROR", "index.test"), "index.test"),
        (bash("npx decklint", "npm error 403", "index.test"), "index.test"),
        (bash("python3 $R/scripts/draw.py", "403", "fonts.test"), "fonts.test"),
    ],
)
def test_what_the_plugin_asks_for_and_lacks_is_named(needs_of, command, need):
    assert needs_of(FIRED, command).startswith(f"the plugin uses {need}, which ")


@pytest.mark.parametrize(
    "command",
    [
        bash("frobnicate", "/bin/bash: line 1: frobnicate: command not found"),
        bash("count.sh", "/bin/bash: line 1: count.sh: command not found"),
        bash("pages = $(wc -l)", "/bin/bash: line 1: pages: command not found"),
        bash("python3 a.py", "OSError: [E050] Can't find model 'en_core_web_sm'."),
        bash("which frobnicate", ""),
        bash("frobnicate 2>/dev/null", ""),
        bash("python3 a.py", f"    os.listdir(folder)\n{NO_FILE}"),
        bash("python3 a.py", "ERROR: slidemaker: not found"),
        bash("python3 a.py", "ModuleNotFoundError: No module named 'theme'"),
        bash("slidemaker a 2>/dev/null || cat a", "", is_error=False),
        bash(". env/bin/activate; slidemaker a 2>/dev/null", "", is_error=False),
        bash("python3 $R/scripts/fill.py --help", "First pip install pypdf", is_error=False),
        bash("cat $R/scripts/fill.py", "pypdf is not installed"),
        bash("which slidemaker sh", "/bin/sh"),
        bash("echo which deck is it", "which deck is it", is_error=False),
        bash(". env/bin/activate; which slidemaker", "/work/env/bin/slidemaker", is_error=False),
        bash("cat old.log", "run: 1: sh: not found", is_error=False),
        bash("python3 a.py", "ModuleNotFoundError: No module named 'numpy'"),
        bash("python3 a.py", "ModuleNotFoundError: No module named 'layout'"),
        bash("python3 a.py", "ModuleNotFoundError: No module named 'pptx.magic'"),
        bash("python3 a.py", "ModuleNotFoundError: No module named 'helpers'"),
        bash("python3 t/a.py", "ModuleNotFoundError: No module named 'deck'"),
        bash("curl slides.test", "403", "slides.test"),
        bash("npm install left-pad", "npm error 403", "index.test"),
        bash("npx decklint", "2 problems", "index.test"),
    ],
)
def test_the_models_own_mistake_is_no_need(needs_of, command):
    assert needs_of(FIRED, command) == ""


@pytest.mark.parametrize(
    ("said", "is_error"), [("pypdf is not installed.", False), ("First pip install pypdf", True)]
)
def test_a_script_may_say_in_its_own_words_what_it_lacks(needs_of, said, is_error):
    command = bash("python3 $R/scripts/fill.py", f"Filling.\n{said}", is_error=is_error)

    assert needs_of(FIRED, command) == f"fill.py says {said!r}; install that"


def test_only_what_the_run_was_shown_counts(needs_of, project):
    missing = bash(
        "deck2pdf; slidemaker", "bash: deck2pdf: command not found\nbash: slidemaker: command not found"
    )
    page = project.root / "skills/slides/more.md"
    read = ToolCall(name="Read", input={"file_path": str(page)}, result=page.read_text())
    assert needs_of(missing) == ""
    assert needs_of(read, missing).startswith("the plugin uses deck2pdf")
    assert needs_of(replace(read, input={"file_path": "more.md"}), missing) == ""


def test_a_case_can_be_scored_offline(needs_of):
    assert needs_of(FIRED, bash("pip install python-pptx", "ERROR", "index.test"), offline=True) == ""


@pytest.mark.parametrize(("grant", "audit"), [("Bash", "false"), ("WebFetch(domain:index.test)", "")])
def test_npm_and_pip_make_no_side_request_that_the_sandbox_would_refuse(grant, audit):
    job = Job(case=SimpleNamespace(), grants=Grants(allowed=(parse_rule(grant),)))
    show = "echo $npm_config_update_notifier,$PIP_DISABLE_PIP_VERSION_CHECK,$npm_config_audit"

    shown = subprocess.check_output(["/bin/sh", "-c", "\n".join([*spare_side_requests(job), show])], env={})

    assert shown.decode().strip() == f"false,1,{audit}"


def test_a_server_that_was_not_started_counts_once_the_run_needs_it(needs_of):
    search = ToolCall(name="ToolSearch", input={"query": "select:mcp__plugin_demo_wiki__read"})
    assert "its server tracker" in needs_of(FIRED, withheld=["tracker"])
    assert "its server wiki" in needs_of(search, withheld=["wiki"])
    assert needs_of(FIRED, withheld=["wiki", "slides"]) == ""
    assert needs_of(withheld=["tracker"]) == ""


def test_a_tool_with_no_mock_counts_if_the_plugin_names_it_and_the_run_looks_for_it(needs_of):
    servers = [MockServer(name="db", stands_in_for=None, folders=(), mocks={"get_owner": None})]
    assert "the tool get_title" in needs_of(FIRED, ToolCall(name="mcp__db__get_title"), servers=servers)
    for tool in ("get_owner", "drop_all"):
        assert needs_of(FIRED, ToolCall(name=f"mcp__db__{tool}"), servers=servers) == ""


@needs_sandbox
def test_a_failure_is_an_error_unless_it_is_about_the_choice_of_a_skill(project, model):
    project.write("skills/slides/SKILL.md", SKILL)
    project.write(".lsp.json", {"go": {"command": "no-such-server", "extensionToLanguage": {".go": "go"}}})
    fetch = "python3 -c \"import urllib.request as web; web.urlopen('https://api.slides.test')\""
    steps = {
        "case-host": [call("Bash", command=fetch), say("No.")],
        "case-language": [call("Write", file_path="a.go", content="package a"), say("No.")],
        "case-passes": [call("Bash", command="slidemaker"), say("hello")],
    }
    for name in steps:
        project.case(name, f"/demo:slides {name}")
    project.markdown("evals/case-passes/graders/fires.md", tool_used("Skill", input_match="greet"))
    model.agent = lambda request: next(steps[name] for name in steps if name in request.text)
    outcome = project.one_arm("--eval-allow-tools=Bash,Write")
    outcome.expect(
        1, "grant 'WebFetch(domain:api.slides.test)'", "language server plugin:demo:go did not start"
    )
    assert [case["status"] for case in outcome.json["cases"]] == ["error", "error", "failed"]
    assert outcome.case("case-passes")["aggregates"]["score"] == 0.5


def test_a_script_that_was_first_asked_for_help_is_heard_when_it_fails(needs_of):
    asked = bash("python3 $R/scripts/fill.py --help", "usage", is_error=False)
    failed = bash("python3 $R/scripts/fill.py a.pdf", "pypdf is not installed")

    assert needs_of(FIRED, asked, failed) == "fill.py says 'pypdf is not installed'; install that"
