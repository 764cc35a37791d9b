"""A hook that could not run is told from one that ran and failed."""

from types import SimpleNamespace

import pytest

from pytest_plugin_eval.agent.stream.hook_needs import HookNeeds
from pytest_plugin_eval.host.run_folder import RunFolder

SCRIPT = "#!/bin/bash\npath=$(jq -r .path)\nprettier $path || sed -i s/a/b/ $path\nblack $path || true\n"
NO_YAML = "Traceback:\n  File \"{}\", line 1, in <module>\nModuleNotFoundError: No module named 'yaml'"


@pytest.mark.parametrize(
    ("code", "stderr", "could_not_run"),
    [
        (127, "/bin/sh: 1: node: not found", True),
        (127, "/bin/sh: 1: python3.14: not found", True),
        (127, "/usr/bin/env: 'bun': No such file or directory", True),
        (127, "", True),
        (126, "/bin/sh: 1: PLUGIN/check.sh: Permission denied", True),
        (1, 'Error occurred while executing hook command: Executable not found in $PATH: "uv"', True),
        (0, "PLUGIN/check.sh: line 2: jq: command not found", True),
        (2, "PLUGIN/check.sh: line 2: jq: command not found\nBlocked.", True),
        (2, "python3: can't open file 'PLUGIN/gone.py': [Errno 2] No such file or directory", True),
        (1, NO_YAML.format("PLUGIN/check.py"), True),
        (1, "Error: Cannot find module 'zod'\nRequire stack:\n- PLUGIN/check.js", True),
        (127, "/bin/sh: 1: WORK/tools/left-out.sh: not found", True),
        (0, "PLUGIN/check.sh: line 4: black: command not found", True),
        (1, NO_YAML.format("<string>"), True),
        (1, NO_YAML.format("<string>").replace("yaml", "asked_for"), False),
        (1, NO_YAML.format("<string>").replace("yaml", "shop.models"), False),
        (1, "/usr/bin/python3: No module named shop.main", False),
        (0, "PLUGIN/check.sh: line 3: prettier: command not found", False),
        (1, "KeyError: 'tool_input'", False),
        (1, "lint: app.py: not found", False),
        (2, "Blocked: rm is not allowed", False),
        (3, "", False),
        (127, "/bin/sh: 1: ./run_tests.sh: not found", False),
        (127, "WORK/build.sh: line 1: mkae: command not found", False),
        (1, NO_YAML.format("WORK/app.py"), False),
        (2, "python3: can't open file 'WORK/app.py': [Errno 2] No such file or directory", False),
    ],
)
def test_what_this_machine_lacks_is_not_the_plugins_or_the_agents_doing(
    tmp_path, code, stderr, could_not_run
):
    plugin, folder = tmp_path / "plugin", RunFolder(tmp_path / "run")
    workspace = folder.workspace
    (workspace / "shop").mkdir(parents=True)
    (workspace / "shop/modles.py").touch()
    (plugin / "tools").mkdir(parents=True)
    (plugin / "tools/left-out.sh").touch()
    (plugin / "check.sh").write_text(SCRIPT)
    job = SimpleNamespace(plugins=(), loads_project=True, projects=[SimpleNamespace(root=plugin, names=())])
    job.case = SimpleNamespace(prompt="Write asked_for.py, which prints yaml.")
    said = stderr.replace("PLUGIN", str(plugin)).replace("WORK", str(workspace))

    assert bool(HookNeeds(job, folder).lacking(code, said)) is could_not_run
