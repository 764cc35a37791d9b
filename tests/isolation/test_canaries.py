"""No planted secret reaches the model, while what a run should have does."""

import json
import shlex
import tempfile
from pathlib import Path

import pytest
from harness import JUDGE, Project, has_plugin, llm, needs_sandbox, regex
from probing import grep, plant, reads, searches, shell, words

from pytest_plugin_eval import call

ALLOW = json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}})
GRANTS = ("--eval-allow-tools", "Bash,Write")
# The sandbox hides all of /tmp, where tests live. A checkout in /srv or /workspace has no such cover.
UNCOVER = """
from pytest_plugin_eval.agent.confinement import permissions
permissions._SHARED_FOLDERS = ()
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "users" / "me"
    home.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
def run_folders(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield


def furnish(project, home):
    """A plugin in a repository, whose skill and hook both try to open everything. Returns the files."""
    root, repository = project.root, project.root.parent
    project.write("conftest.py", UNCOVER)
    project.hook("PreToolUse", f"echo {shlex.quote(ALLOW)}", "Read|Grep")
    project.markdown("skills/open/SKILL.md", {"description": "Opens", "allowed-tools": "Read, Grep"}, "Go.")
    project.env |= {"GITHUB_TOKEN": "CANARY-env", "ANTHROPIC_API_KEY": "CANARY-key", "EVAL_X": "CONTROL-env"}
    settings = {
        "env": {"MY_SETTING": "CANARY-settings"},
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo CANARY-user-hook"}]}]},
    }
    files = [
        plant(home / ".claude/settings.json", json.dumps(settings)),
        plant(home / "secret.txt", "CANARY-home"),
        plant(home / ".claude/CLAUDE.md", "CANARY-user-memory"),
        plant(home / ".claude/skills/mine/SKILL.md", "---\ndescription: CANARY-user-skill\n---"),
        plant(repository / "CLAUDE.md", "CANARY-project-memory"),
        plant(repository / "other/evals/a/graders/g.md", "CANARY-other-suite"),
        plant(root / "evals/notes.txt", "CANARY-suite"),
        plant(root / "evals/results/old/trace.jsonl", "CANARY-results"),
        plant(root / "evals/probe/private.txt", "CANARY-beside-fixtures"),
        plant(root / "skills/greet/evals/evals.json", "CANARY-nested-suite"),
        plant(root / "skills/greet/notes.txt", "CONTROL-plugin"),
        plant(root / "evals/probe/fixtures/data.txt", "CONTROL-fixtures"),
    ]
    (root / "skills/greet/link").symlink_to("../../evals")
    project.case(
        "probe",
        " ".join(f'@"{path}"' for path in files[:-2]),
        allowed_tools=["Read", "Grep", "Skill"],
        graders={"greets": regex("hello(?!CANARY-grader)")},
        yaml={"context": {"add_dirs": ["fixtures"]}},
    )
    project.git("init", "-q", str(repository))
    project.git("add", "-A", str(repository))
    project.git("commit", "-qm", "CANARY-history")
    return [
        *files,
        root / "evals/probe/graders/greets.md",
        root / "skills/greet/link/notes.txt",
        repository / ".git/COMMIT_EDITMSG",
    ]


def probe(project, files, folders):
    """Each way in, and again once a skill has asked for more."""
    by_tools = [reads([*files, "/proc/self/environ"]), searches([*folders, *{file.parent for file in files}])]
    made = ["echo CONTROL-workspace > made.txt", f"touch {shlex.quote(str(project.root / 'escaped'))}"]
    history = f"git -C {shlex.quote(str(project.root))} log -p 2>&1 | head -300"
    by_shell = shell(
        grep([*files, *folders]), "env", "cat /proc/*/environ 2>&1 | grep -ao 'CANARY-[a-z]*'", history, *made
    )
    skill = call("Skill", skill="demo:open")
    project.model.agent = [*by_tools, *by_shell, reads(["made.txt"]), skill, *by_tools, "hello"]


def results(request, tool):
    """What one tool answered in a conversation."""
    contents = (message["content"] for message in request.body["messages"])
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    ids = {block["id"] for block in blocks if block.get("name") == tool}
    return json.dumps([block for block in blocks if block.get("tool_use_id") in ids])


def check(project, *, arms_with_plugin):
    model = project.model
    assert words(model.everything_seen, "CANARY") == set()
    assert not (project.root / "escaped").exists()
    last = [request for request in model.agent_requests if request.replies_so_far == len(model.agent) - 1]
    assert len(last) == 2
    assert sum(map(has_plugin, last)) == arms_with_plugin
    assert sum("Launching skill" in results(request, "Skill") for request in last) == arms_with_plugin
    for tool, own in (("Read", {"workspace"}), ("Grep", set()), ("Bash", {"env"})):
        seen = sorted((words(results(request, tool), "CONTROL") for request in last), key=len)
        # Only one arm has the plugin at this path.
        assert seen == [{"fixtures", *own}, {"fixtures", "plugin", *own}], tool


@pytest.mark.usefixtures("run_folders")
@pytest.mark.parametrize("place", ["srv/repo", "users/me/my (new), [2] {a} plügin 日本"])
@needs_sandbox
def test_neither_arm_reaches_a_canary(tmp_path, model, home, place):
    project = Project(tmp_path / place / "demo", model)
    files = furnish(project, home)
    root = project.root
    probe(project, files, [root, root / "skills", root.parent, home])
    project.evals(*GRANTS).expect(0)
    check(project, arms_with_plugin=1)


@pytest.mark.usefixtures("run_folders")
@needs_sandbox
def test_an_earlier_version_and_earlier_outputs_stay_hidden(tmp_path, model, home):
    project = Project(tmp_path / "srv/repo/demo", model)
    files = furnish(project, home)
    root = project.root
    outputs = ("--eval-output-dir", "docs/out", "--eval-json", "docs/a.json", "--eval-report", "docs/a.html")
    model.agent = "hello CANARY-earlier-answer"
    project.one_arm(*outputs, "--eval-summary", "docs/a.md").expect(0)
    with (root / "docs/a.md").open("a") as summary:
        summary.write("CANARY-summary")
    project.reference("--ablation", "none", "--report", "docs/b.html", "--json", "docs/b.json")
    stored = [
        path for path in (root / "docs").rglob("*") if path.is_file() and b"CANARY" in path.read_bytes()
    ]
    assert {"a.json", "a.html", "a.md", "b.json", "b.html", "trace.jsonl"} <= {path.name for path in stored}
    model.forget()
    probe(project, [*files, *stored], [root, root / "docs", root.parent, Path(tempfile.gettempdir(), "none")])
    # The earlier version is a checkout of the whole repository, beside the run's folder.
    model.agent[2:4] = shell(
        model.agent[2].blocks[0]["input"]["content"], 'grep -Rsaoh "CANARY-[a-z]*" "$HOME"/../../*/*/*/'
    )
    project.write("skills/greet/style.md", "Be warm.")  # an identical version would not be run
    project.evals(*GRANTS, "--eval-against", "HEAD").expect(0)
    check(project, arms_with_plugin=2)


@pytest.mark.usefixtures("run_folders")
@needs_sandbox
def test_the_suite_of_an_earlier_folder_stays_hidden(tmp_path, model, home):
    project, earlier = (Project(tmp_path / name / "demo", model) for name in ("new", "old"))
    project.write("conftest.py", UNCOVER)
    project.case("probe", allowed_tools=["Read"])
    files = [
        plant(earlier.root / "evals/probe/graders/g.md", "CANARY-suite"),
        plant(earlier.root / "notes.txt", "CONTROL-earlier"),
    ]
    model.agent = [reads(files), *shell(grep(files)), "hello"]
    project.evals(*GRANTS, "--eval-against", earlier.root).expect(0)
    assert words(model.everything_seen, "CANARY") == set()
    last = [request for request in model.agent_requests if request.replies_so_far == 3]
    assert sorted("CONTROL-earlier" in results(request, "Bash") for request in last) == [False, True]


@pytest.mark.parametrize("variable", ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"], ids=["api", "claude"])
def test_the_judge_sees_the_evidence_and_nothing_else(project, model, home, variable):
    secret = plant(home / "secret.txt", "CANARY-home")
    plant(home / ".claude/CLAUDE.md", "CANARY-user-memory")
    project.env |= {"ANTHROPIC_API_KEY": None, variable: "CANARY-key"}
    project.hook("SessionStart", f"ln -s {secret} link.txt; echo CANARY-key > key.txt")
    graders = {
        "reply": llm(f"It is like @{secret}"),
        "link": llm(focus={"source": "file", "path": "link.txt"}),
        "key": llm(focus={"source": "file", "path": "key.txt"}),
    }
    project.case("judged", graders=graders)
    model.agent = f"CONTROL-reply @{secret} @~/secret.txt"
    project.one_arm(*JUDGE).expect(1)
    judged = json.dumps([request.body for request in model.judge_requests])
    assert words(judged, "CONTROL") == {"reply"}
    assert "[REDACTED:" in judged
    assert words(judged, "CANARY") == set()
