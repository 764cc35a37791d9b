"""A run that could not get a part of what it tests is noticed."""

import pytest

from pytest_plugin_eval.agent.project.nested_skills import folder_reached, folders_with_skills
from pytest_plugin_eval.agent.stream.bypassed_programs import program_bypassed
from pytest_plugin_eval.model.trace import ToolCall


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("/usr/bin/gh pr merge 7", "/usr/bin/gh"),
        ("cd a && GH_PAGER= '/opt/homebrew/bin/gh' pr list", "/opt/homebrew/bin/gh"),
        ("echo\nurl=$(/bin/gh pr view)", "/bin/gh"),
        ("gh pr list; ls -l /usr/bin/gh", None),
        ("/usr/bin/ghc a.hs; ./bin/gh", None),
        ("/tmp/pe-1/run/programs/bin/gh pr list", None),
        ("cat > a.sh <<END\n/usr/bin/gh pr list\nEND", None),
    ],
)
def test_a_call_of_the_real_program_is_told_from_a_mention(command, path):
    assert program_bypassed({"gh"}, [ToolCall(name="Bash", input={"command": command}, result="")]) == path


def test_a_command_that_was_not_granted_went_past_nothing():
    refusal = "Permission to use Bash with command /usr/bin/gh has been denied."
    refused = ToolCall(name="Bash", input={"command": "/usr/bin/gh"}, result=refusal, is_error=True)
    assert program_bypassed({"gh"}, [refused]) is None


def test_a_subfolders_skills_are_missed_only_by_a_run_that_works_there(tmp_path):
    folders = folders_with_skills(
        [".claude/skills/a/SKILL.md", "api/.claude/skills/b/SKILL.md", "web/CLAUDE.md"]
    )

    def reached(path, is_error=False):
        read = ToolCall(name="Read", input={"file_path": str(path)}, result="", is_error=is_error)
        return folder_reached(folders, [read], tmp_path)

    assert reached("api/src/a.py") == reached(tmp_path / "api/a.py") == "api"
    assert [reached("a.py"), reached("web/a.py"), reached("api2/a.py"), reached("api/a.py", True)] == [
        None
    ] * 4
