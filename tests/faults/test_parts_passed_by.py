"""A run that could not get a part of what it tests is noticed."""

from pytest_plugin_eval.agent.project.nested_skills import folder_reached, folders_with_skills
from pytest_plugin_eval.model.trace import ToolCall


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
