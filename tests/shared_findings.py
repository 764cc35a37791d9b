"""Lets the tests' sessions share what Claude Code has told one of them, as the workers of one session do.

Before its first run, a session starts Claude Code to check the plugin, to try the sandbox and to observe the
first request. Most sessions have the same plugin and settings, so they would all find the same. The real
binary is still asked once for each plugin and each set of settings. A test that depends on the asking
itself has the fixture `asking_anew`.
"""

import json
import os
import sys
from pathlib import Path

from pytest_plugin_eval.adapter import preflight, resources
from pytest_plugin_eval.engine.observations import Observations
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.model.fingerprint import REQUEST, hash_of

FOLDER_VARIABLE = "FOLDER_OF_SHARED_FINDINGS"
_NO_PART_OF_A_PLUGIN = {"evals", ".git", ".pytest_cache", "__pycache__", "conftest.py", "pytest.ini"}


def share():
    """Call this in a session's own process, before pytest starts."""
    if FOLDER_VARIABLE in os.environ and not any("--eval-claude" in word for word in sys.argv):
        folder = Path(os.environ[FOLDER_VARIABLE])
        _share_sound_plugins(folder)
        if not _patches_the_package():
            _share_working_sandbox(folder)
            _share_first_requests(folder)


def _share_sound_plugins(folder):
    """Only a check that found nothing is shared, so each problem that a test expects is found anew."""
    validate = resources.validate_plugin

    def validate_plugin(claude, plugin, **options):
        if plugin.is_project or plugin.entry or plugin.dependencies:  # more than its own files count
            return validate(claude, plugin, **options)
        mark = folder / hash_of([claude.path, plugin.name, options, _contents(plugin.path)])
        if mark.exists():
            return []
        problems = validate(claude, plugin, **options)
        if not problems:
            mark.touch()
        return problems

    resources.validate_plugin = validate_plugin


def _contents(path):
    if path.is_symlink() or not os.access(path, os.R_OK):
        return str(path)  # which no other test has
    if path.is_dir():
        return {
            child.name: _contents(child) for child in path.iterdir() if child.name not in _NO_PART_OF_A_PLUGIN
        }
    return path.read_bytes() if path.is_file() else str(path)


def _share_working_sandbox(folder):
    check = preflight.check_sandbox

    def check_sandbox(runner):
        mark = folder / hash_of(["sandbox", _settings()])
        if not mark.exists():
            check(runner)
            mark.touch()

    preflight.check_sandbox = check_sandbox


def _share_first_requests(folder):
    ask, tell = Observations.first_request, Observations.add_first_request

    def file_of(key):
        return folder / hash_of([key, _settings()])

    def first_request(self, key):
        file = file_of(key)
        if file.exists():
            return json.loads(file.read_text())
        return ask(self, key)

    def add_first_request(self, key, inputs):
        if inputs and inputs[REQUEST]:
            draft = folder / f"draft-{os.getpid()}-{key}"
            draft.write_text(json.dumps(inputs))
            draft.replace(file_of(key))
        tell(self, key, inputs)

    Observations.first_request = first_request
    Observations.add_first_request = add_first_request


def _settings():
    """The variables that may matter to a run on a scripted model. Each test has a home of its own."""
    env = environment.without_access({**os.environ, **environment.inherited()})
    return {name: value for name, value in env.items() if name not in ("HOME", "PYTEST_CURRENT_TEST")}


def _patches_the_package():
    """Whether a `conftest.py` reaches into the package, and so may change how Claude Code starts."""
    conftests = [*Path().glob("conftest.py"), *Path().glob("*/conftest.py")]
    return any(b"pytest_plugin_eval." in file.read_bytes() for file in conftests)
