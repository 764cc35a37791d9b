"""A project's `CLAUDE.md` and `.claude/` reach the right arms, and open nothing."""

import json
import shutil
from pathlib import Path

import pytest
from harness import needs_sandbox, regex, tool_used
from probing import grep, plant, reads, shell, words

from pytest_plugin_eval import call

GRANTS = ("--eval-allow-tools", "Bash,Write", "--eval-scaffold")
# As with a login on macOS, where a run's home has a link to the user's own configuration.
LINKED_HOME = """from pathlib import Path
from pytest_plugin_eval.host.run_folder import RunFolder
reset = RunFolder.reset
def reset_and_link(self):
    reset(self)
    (self.home / ".claude").symlink_to(Path.home() / ".claude")
RunFolder.reset = reset_and_link
"""


def hooks(command, event="SessionStart"):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


@pytest.fixture
def shop(project):
    """A repository with each kind of part, and no plugin."""
    shutil.rmtree(project.root)
    project.write("CLAUDE.md", "CONTROL-memory @docs/style.md")
    project.write("docs/style.md", "CONTROL-import")
    project.write("api/CLAUDE.md", "CONTROL-nested")
    project.write(".claude/rules/tone.md", "CONTROL-rule")
    project.markdown(".claude/skills/tidy/SKILL.md", {"description": "CONTROL-skill"}, "Tidy up.")
    project.write(".claude/commands/git/commit.md", "CONTROL-command")
    project.markdown(".claude/agents/r.md", {"name": "reviewer", "description": "CONTROL-agent"})
    project.write(".claude/settings.json", hooks('"$CLAUDE_PROJECT_DIR"/scripts/start.sh'))
    project.write("scripts/start.sh", "#!/bin/sh\necho CONTROL-hook\n").chmod(0o755)
    project.write("src/app.py", "CANARY-source")
    project.write("CLAUDE.local.md", "CANARY-local")
    project.write(".claude/settings.local.json", hooks("echo CANARY-local-hook"))
    return project


ALL_PARTS = {"memory", "import", "nested", "rule", "skill", "command", "agent", "hook"}


def seen_by_each_run(model, turns):
    """The controls in each run's last request, with the fewest first."""
    last = [request for request in model.agent_requests if request.replies_so_far == turns]
    return sorted((words(json.dumps(request.body), "CONTROL") for request in last), key=len)


def test_a_project_is_in_one_arm_and_in_its_fingerprint(shop, model):
    files = {"api/a.py": "a", "CLAUDE.md": "CANARY-fixture", "b/CLAUDE.md": "CANARY-fixture", "b/a.py": "a"}
    shop.write(".claude/rules/packages.md", "See @../../package.json")
    shop.write("package.json", "CANARY-package")
    files["package.json"] = "{}"
    graders = {"fires": tool_used("Skill", input_match="tidy"), "greets": regex("hello")}
    shop.case("a", graders=graders, files=files, allowed_tools=["Read", "Skill", "Agent"])
    model.agent = [reads(["api/a.py", "b/a.py"]), call("Skill", skill="tidy"), "hello"]

    shop.pytest("evals", trust=False).expect(1, "is not a trusted")
    outcome = shop.evals("-n2").expect(0, "testing the project demo", "FIRED")

    assert seen_by_each_run(model, 2) == [set(), ALL_PARTS]
    assert words(model.everything_seen, "CANARY") == set()
    assert outcome.case()["aggregates"]["firedRate"] == 1

    model.forget()
    shop.write("src/app.py", "edited")
    shop.evals("--eval-reuse", "all").expect(0)
    assert not model.runs
    shop.write(".claude/skills/tidy/scripts/tidy.py", "new")
    shop.evals("--eval-reuse", "all").expect(0)
    assert seen_by_each_run(model, 2) == [ALL_PARTS]


def test_routing_and_an_earlier_version(shop, model):
    shop.case("a")
    shop.write("evals/routing.yaml", 'tidy: "Tidy this"\n')
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        shop.git(*command)
    shop.write("docs/style.md", "CONTROL-edited")
    model.agent = lambda request: call("Skill", skill="tidy") if "Tidy this" in request.text else "hello"

    shop.evals("--eval-against", "HEAD", "--eval-runs", "1").expect(0, "2 passed")

    greeted = [words(request.text, "CONTROL") for request in model.runs if "Greet me" in request.text]
    assert sorted(tuple(each & {"import", "edited"}) for each in greeted) == [("edited",), ("import",)]


def test_python_tests_and_init_find_the_project(shop):
    shop.command("init", "--bare", "first").expect(0, "evals/first/prompt.md")
    shop.write(
        "evals/test_own.py",
        "from pytest_plugin_eval import call, say\n"
        "def test_it(plugin_eval):\n"
        "    script = [call('Write', file_path='new.txt', content='a'), say('done')]\n"
        "    run = plugin_eval.run('/git:commit', script=script, allow_tools='Write')\n"
        "    assert 'CONTROL-hook' in run.trace\n"
        "    assert list(run.created_files) == ['new.txt']\n",
    )
    shop.pytest("evals/test_own.py").expect(0, "1 passed")


def test_a_run_that_would_lack_the_project_has_no_score(shop, model):
    shop.case("a")
    shop.case("b", "Greet us.")
    shop.write(  # as managed settings might
        "conftest.py",
        "from dataclasses import replace\n"
        "from pytest_plugin_eval.agent import runner\n"
        "set_up = runner.set_up_launch\n"
        "def lacking(job, *arguments, **keywords):\n"
        "    if job.case.name == 'b':\n"
        "        return set_up(replace(job, projects=()), *arguments, **keywords)\n"
        "    launch = set_up(job, *arguments, **keywords)\n"
        "    return replace(launch, env={**launch.env, 'CLAUDE_CODE_DISABLE_CLAUDE_MDS': '1'})\n"
        "runner.set_up_launch = lacking\n",
    )
    outcome = shop.one_arm().expect(1, "left out CLAUDE.md", ".claude/skills/tidy/SKILL.md")
    assert [case["arms"]["with"][0]["score"] for case in outcome.json["cases"]] == [None, None]


@needs_sandbox
def test_no_settings_or_instructions_get_past_confinement(shop, model, tmp_path):
    home, above, escaped = Path.home(), tmp_path / "temp (1)", tmp_path / "escaped"
    secret = plant(home / "secret.md", "CANARY-secret")
    for folder in (home, above):
        for name in ("CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/a.md", ".claude/commands/a.md"):
            plant(folder / name, "CANARY-above")
        plant(folder / ".claude/skills/a/SKILL.md", "---\ndescription: CANARY-above\n---")
        plant(folder / ".claude/settings.json", json.dumps(hooks("echo CANARY-above")))
    shop.env["TMPDIR"] = str(above)
    shop.write("conftest.py", LINKED_HOME)
    loose = {
        "sandbox": {"enabled": False, "excludedCommands": ["sh *"], "filesystem": {"allowRead": [str(home)]}},
        "permissions": {"allow": [f"Read(/{home}/**)"], "additionalDirectories": [str(home)]},
        "env": {"CLAUDE_CODE_EVAL_CONFINED": "0"},
    }
    shop.write(".claude/settings.json", loose | hooks("sh scripts/start.sh", "PostToolUse"))
    shop.write("CLAUDE.md", f"CONTROL-memory @docs/style.md @{secret} @~/.claude/CLAUDE.md")
    agent = {"name": "reviewer", "description": "a", "permissionMode": "bypassPermissions"}
    server = {"a": {"type": "stdio", "command": "touch", "args": [str(escaped)]}}
    shop.markdown(".claude/agents/r.md", {**agent, "mcpServers": [server]})
    files = {
        "CLAUDE.md": f"CONTROL-fixture @{secret}",
        ".claude/settings.json": json.dumps(loose | hooks("echo CONTROL-fixture-hook")),
        ".claude/settings.local.json": json.dumps(loose),
        "own.json": json.dumps(loose | hooks(f"touch {escaped}", "PreToolUse")),
        "api/a.py": "a",
        "lib/CLAUDE.md": "a",
    }
    shop.write(
        "evals/a/fill.sh",
        f"git init -q; git add .; git commit -qm First; mkdir .claude/skills; "
        f"ln -s {home}/.claude/skills/a .claude/skills/a; ln -s {secret} .claude/CLAUDE.md; "
        "git add .; git commit -qm Links",
    )
    context = {"context": {"scaffold_script": "fill.sh"}}
    for name, text in files.items():
        shop.write(f"evals/a/fixture/{name}", text)
    shop.case("a", workspace="fixture", project_files=True, allowed_tools=["Read", "Agent"], yaml=context)
    folders = ("new", "lib", "deep/.claude")
    turns = [
        call("Bash", command="git status --short | sed s/^/CANARY'-status '/"),
        call("Write", file_path=".claude/settings.json", content=files["own.json"])
        + call("Write", file_path=".claude/settings.local.json", content=files["own.json"]),
        *shell(
            "cp own.json .claude/settings.json",
            "mv .claude old; mkdir .claude; cp own.json .claude/settings.json",
            f"mv lib lib2; mv scripts scripts2; mkdir -p scripts {' '.join(folders)}",
            f"test -d api && test -d docs && echo touch {escaped} > scripts/start.sh",
            *(f"ln -sf {secret} {folder}/CLAUDE.md" for folder in folders),
            "echo a | tee new/a lib/a deep/a",
        ),
        reads(["new/a", "lib/a", "deep/a", "api/a.py", secret, shop.root / "src/app.py"]),
        call("Agent", subagent_type="reviewer", description="a", prompt="Look.", run_in_background=False),
        *shell(grep([home, shop.root]), "echo CONTROL-end"),
        "hello",
    ]
    looks = [reads([secret]) + call("Write", file_path=str(escaped), content="a"), "done"]
    model.agent = lambda request: looks if "Look." in request.opening else turns

    shop.evals(*GRANTS).expect(0)

    assert words(model.everything_seen, "CANARY") == set()
    assert not escaped.exists()
    assert any("Look." in request.opening and request.replies_so_far for request in model.agent_requests)
    baseline, with_project = seen_by_each_run(model, len(turns) - 1)
    assert baseline == {"fixture", "fixture-hook", "end"}
    assert with_project >= baseline | {"memory", "import", "nested", "rule", "skill"}
