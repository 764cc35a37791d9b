"""Keeps parts of a project from loading, as managed settings might, where pytest cannot see it."""

_CONFTEST = """
import json
from pytest_plugin_eval.agent import runner

set_up = runner.set_up_launch

def lacking(job, folder, **keywords):
    launch, file = set_up(job, folder, **keywords), folder.config / "settings.json"
    if job.case.name in INSTRUCTIONS_OFF:
        launch.env["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1"
    if job.case.name in HOOKS_OFF:
        file.write_text(json.dumps({**json.loads(file.read_text()), "disableAllHooks": True}))
    if job.case.name in SKILLS_OFF:
        launch.command[launch.command.index("user,project")] = "user"
    return launch

runner.set_up_launch = lacking
"""


def switch_off(project, *, instructions=(), hooks=(), skills=()):
    """Each argument names the cases whose runs lack that part."""
    names = f"INSTRUCTIONS_OFF = {instructions!r}\nHOOKS_OFF = {hooks!r}\nSKILLS_OFF = {skills!r}\n"
    project.write("conftest.py", names + _CONFTEST)
