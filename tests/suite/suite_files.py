"""Plugins and suites on disk, for the tests of `suite/`."""

import pytest

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.loading import entries_in

MANIFEST = ".claude-plugin/plugin.json"
PLUGIN = {MANIFEST: '{"name": "notes"}', "skills/changelog/SKILL.md": "---\ndescription: a: b: c\n---\n"}
GRADER = "---\ntype: regex\n---\nhello\n"
HEADER = 'schema_version: "1.1"\nname: a\n'


def write(root, files):
    """A value of None leaves that file out."""
    for name, content in files.items():
        if content is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def case_at(folder):
    return {f"{folder}/prompt.md": "Say hello", f"{folder}/graders/g.md": GRADER}


def fenced(frontmatter, body=""):
    return f"---\n{frontmatter}\n---\n{body}"


def entries(root, **settings):
    discovery = Discovery(Settings(**settings), root)
    return [
        entry
        for place, suite in discovery.places_below(root).items()
        for file in discovery.files_below(place, suite)
        for entry in entries_in(file, suite)
    ]


def one_entry(root, files):
    """A valid case `a` of a plugin, with these files written over it."""
    write(root, PLUGIN | case_at("evals/a") | {f"evals/a/{name}": text for name, text in files.items()})
    (entry,) = entries(root)
    return entry


def brief(problems):
    return [f"{each.path.name}:{each.line}: {each.message}" for each in problems]


def failure(action):
    with pytest.raises(LoadError) as raised:
        action()
    return brief(raised.value.problems)
