import pytest
from suite_files import HEADER, case_at, entries, fenced, one_entry, write

from pytest_plugin_eval.grading.types.llm import LlmGrader
from pytest_plugin_eval.grading.types.regex import RegexGrader
from pytest_plugin_eval.grading.types.tool_order import ToolOrderGrader
from pytest_plugin_eval.grading.types.tool_used import ToolUsedGrader
from pytest_plugin_eval.model.tools import HARMLESS_TOOLS
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.lint.problems import lint

MOCKED = "mcp__plugin_notes_tracker__get_issue"
MAKES_A_FILE = "type: file_exists\npath: out.md"
READS_A_FILE = "type: llm\ncriteria: x\nfocus: {source: file, path: out.md}"


@pytest.fixture
def check(tmp_path):
    """Lints a case that has this grader beside one that can pass."""

    def run(grader, files=(), *, grant=(), mocked=(MOCKED,), two_arms=True, prepared=False, **settings):
        write(tmp_path, {".mcp.json": '{"tracker": {}}'})
        case = one_entry(tmp_path, {"graders/x.md": grader and fenced(grader), **dict(files)}).load()
        problems = lint(
            case,
            settings=Settings(**settings),
            granted_tools=(HARMLESS_TOOLS | set(grant)) - set(case.disallowed_tools),
            mcp_tools=frozenset(mocked),
            two_arms=two_arms,
            prepared_workspace=prepared,
        )
        return "\n".join(f"{each.severity} {each.path.name}:{each.line}: {each.message}" for each in problems)

    return run


def used(tool, more=""):
    return f"type: tool_used\ntool: {tool}\n{more}"


@pytest.mark.parametrize(
    ("grader", "start", "advice"),
    [
        ("type: regex\npattern: (?i)a", "error x.md:3", "set `flags: i`"),
        ("type: regex\npattern: (?P<h>a)", "error x.md:3", "write (?<h>...)"),
        ("type: regex\npattern: a(", "error x.md:3", "Unterminated group"),
        ("type: regex\npattern: a\nflags: ii", "error x.md:4", "each flag once"),
        (used("Read", "input_match: (?i)a"), "error x.md:4", "(?i:...)"),
        (used("skill"), "error x.md:3", "did you mean 'Skill'?"),
        (used("Skil"), "error x.md:3", "did you mean 'Skill'?"),
        (used("web_fetch"), "error x.md:3", "did you mean 'WebFetch'?"),
        (used("mcp__tracker__get_issue"), "error x.md:3", f"did you mean {MOCKED!r}?"),
        (used("get_issue"), "error x.md:3", f"did you mean {MOCKED!r}?"),
        (used("mcp__tracker__drop", "min: 0\nmax: 0"), "error x.md:3", "'mcp__plugin_notes_tracker__drop'?"),
        (used("Bash(git *)"), "error x.md:3", "one exact name"),
        (used("mcp__tracker__*"), "error x.md:3", "one exact name"),
        (used("changelog"), "error x.md:3", "is a skill, not a tool"),
        (used("notes:changelog"), "error x.md:3", "is a skill, not a tool"),
        (used("Read", "max: 0"), "error x.md:4", "add `min: 0`"),
        (used("Read", "min: 3\nmax: 2"), "error x.md:5", "above max"),
        ("type: tool_order\nbefore: Read\nafter: Raed", "error x.md:4", "did you mean 'Read'?"),
        ("type: tool_order\nbefore: Read\nafter: Read", "error x.md:4", "before itself"),
        (used("Bash"), "error x.md:2", "cannot pass: Bash is not granted; pass --eval-allow-tools Bash"),
        (used("mcp__plugin_notes_tracker__drop"), "error x.md:2", "has no mock"),
        (MAKES_A_FILE, "error x.md:2", "--eval-allow-tools Write"),
        (READS_A_FILE, "error x.md:2", "--eval-allow-tools Write"),
        (MAKES_A_FILE + "\narm: with-only", "warning x.md:2", "cannot pass"),
        (used("Task"), "error x.md:3", "write Agent"),
        (used("LS", "min: 0\nmax: 0"), "warning x.md:3", "not a tool that runs are known to have"),
        (used("TodoWrite"), "error x.md:3", "grade TaskCreate instead"),
        (used("LS"), "error x.md:3", "not a tool that runs are known to have"),
        (used("Skill", "min: 0"), "warning x.md:2", "cannot fail"),
        (used("Read", "min: 0"), "error x.md:2", "cannot fail"),
        (used("Bash", "min: 0\nmax: 0"), "warning x.md:2", "cannot fail: Bash is not granted"),
        (MAKES_A_FILE + "\nexists: false", "warning x.md:2", "cannot fail"),
        ("type: regex\npattern: a|b|", "error x.md:2", "cannot fail"),
        (used("Skill", "input_match: change-log"), "error x.md:4", "did you mean 'changelog'?"),
        (used("Skill", "input_match: review"), "warning x.md:4", "choose from notes:changelog"),
        (used("AskUserQuestion"), "error x.md:2", "offered only in a conversation"),
        (
            used("AskUserQuestion", "min: 0\nmax: 0"),
            "warning x.md:2",
            "cannot fail: AskUserQuestion is offered",
        ),
        (used("Monitor"), "error x.md:2", "never available"),
    ],
)
def test_mistakes(check, grader, start, advice):
    (message,) = check(grader).splitlines()
    assert message.startswith(start)
    assert advice in message


@pytest.mark.parametrize(
    "grader",
    [
        "type: regex\npattern: (?<=a+)(?i:b)(?<n>c)",
        "type: regex\npattern: ^(?!.*sorry)",
        "type: regex\npattern: ^$\ntarget: files",
        "type: regex\npattern: a\ntarget: mock_calls",
        used("Skill", r"""input_match: '"skill"\s*:\s*"(?:[\w-]+:)?changelog"'"""),
        used("Skill", """input_match: '"args":"2.1"'"""),
        used("Skill", "min: 0\nmax: 0\narm: both"),
        used(MOCKED),
    ],
)
def test_sound_graders(check, grader):
    assert check(grader) == ""


def test_a_certain_failure_is_an_error_wherever_it_would_be_scored(check):
    assert check(MAKES_A_FILE + "\nweight: 0.25", threshold=0.8).startswith("error")
    assert check(MAKES_A_FILE + "\narm: with-only", two_arms=False).startswith("error")
    gates = {"case.yaml": HEADER + "pytest: {threshold: 0.5}"}
    assert check(MAKES_A_FILE, gates).startswith("error")
    gates = {"case.yaml": HEADER + "pytest: {threshold: 0, required: x}"}
    assert check(MAKES_A_FILE + "\narm: with-only", gates).startswith("error")
    assert check(MAKES_A_FILE, {"graders/checks.py": ""}, threshold=0.99).startswith("error")
    assert check(MAKES_A_FILE, threshold=1).startswith("error")


@pytest.mark.parametrize(
    ("grader", "files", "options"),
    [
        (MAKES_A_FILE, {}, {"grant": ["Bash"]}),
        (MAKES_A_FILE, {}, {"allow_real_servers": True}),
        (MAKES_A_FILE, {"../../hooks/hooks.json": "{}"}, {}),
        (MAKES_A_FILE, {"../../agents/a.md": fenced("hooks: {}")}, {}),
        (READS_A_FILE, {"case.yaml": HEADER + "context: {scaffold_script: s}", "s": ""}, {"scaffold": True}),
        (READS_A_FILE, {}, {"prepared": True}),
        (used("mcp__plugin_notes_tracker__drop"), {}, {"allow_real_servers": True}),
    ],
)
def test_what_might_pass_is_left_alone(check, grader, files, options):
    assert check(grader, files, **options) == ""


def test_mock_calls_need_mocks(check):
    assert "the case has no mocks" in check("type: regex\npattern: a\ntarget: mock_calls", mocked=())


def test_a_disallowed_tool(check):
    assert "Agent is disallowed" in check(
        used("Agent"), {"prompt.md": fenced("disallowed_tools: Agent", "Hi")}
    )


def test_a_scaffold_needs_its_option(check):
    files = {"case.yaml": HEADER + "context:\n  scaffold_script: s.sh", "s.sh": ""}
    assert check(None, files).startswith("error case.yaml:4: the case needs s.sh")


def test_allowed_tools(check):
    files = {"prompt.md": fenced("allowed_tools: [read, MultiEdit, 'Bash(git *)', mcp__x__y]", "Hi")}
    assert check(None, files) == "error prompt.md:2: unknown tool 'read'; did you mean 'Read'?"


def test_a_command_prompt_makes_no_skill_call(check):
    assert "a /command prompt" in check(used("Skill"), {"prompt.md": "/notes:changelog 2.1"})
    assert check(used("Skill"), {"prompt.md": "/etc/hosts is broken"}) == ""


def test_two_arms_on_request_need_a_plugin(tmp_path):
    write(tmp_path, case_at("evals/a"))
    tools = {"granted_tools": HARMLESS_TOOLS, "mcp_tools": frozenset()}
    case = entries(tmp_path)[0].load()
    (problem,) = lint(case, settings=Settings(ablation="with-without"), two_arms=False, **tools)
    assert "needs a plugin" in problem.message


@pytest.mark.parametrize(
    ("spec", "with_plugin_mocks", "otherwise"),
    [
        (ToolUsedGrader(name="g", tool="Skill", min=0, max=0), True, True),
        (ToolUsedGrader(name="g", tool="Skill", arm="both"), False, False),
        (ToolUsedGrader(name="g", tool=MOCKED), False, False),
        (ToolOrderGrader(name="g", before="Skill", after="Read"), False, False),
        (RegexGrader(name="g", pattern="x", arm="with-only"), True, True),
        (RegexGrader(name="g", pattern="x", target="mock_calls"), True, False),
        (LlmGrader(name="g", criteria="x", focus="mock_calls"), True, False),
    ],
)
def test_with_only(spec, with_plugin_mocks, otherwise):
    assert spec.is_indicator(mocks_are_plugin_only=True) is with_plugin_mocks
    assert spec.is_indicator(mocks_are_plugin_only=False) is otherwise
