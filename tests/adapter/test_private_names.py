"""Only `adapter/protocol/` may lean on what pytest and xdist keep private."""

import ast
from pathlib import Path

import pytest

import pytest_plugin_eval

PACKAGE = Path(pytest_plugin_eval.__file__).parent
# These have no underscore, but neither project documents them.
UNDOCUMENTED = {"capturemanager", "gateway", "known_args_namespace", "runxfail", "teardown_exact"}
# Every pytest run loads this module, and must not pay for importing another.
ALLOWED = {("adapter/entry.py", "known_args_namespace")}
NAMED_TUPLE_METHODS = {"_asdict", "_fields", "_make", "_replace"}


def private_names_in(source):
    """Private modules that are imported, and private attributes of anything but `self` or `cls`."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                module = getattr(node, "module", None) or alias.name
                if module.partition(".")[0] in ("_pytest", "xdist") or module.startswith("pluggy._"):
                    found.add(module)
                elif module in ("pytest", "pluggy") and is_private(alias.name):
                    found.add(alias.name)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
            if is_private(node.attr):
                found.add(node.attr)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("attr", "plugin")):
            for argument in node.args[:2]:
                if isinstance(argument, ast.Constant) and is_private(str(argument.value)):
                    found.add(argument.value)
    return found


def is_private(name):
    has_underscore = name.startswith("_") and not name.endswith("__")
    return name in UNDOCUMENTED or (has_underscore and name not in NAMED_TUPLE_METHODS)


def test_no_other_module_touches_a_private_name():
    files = list(PACKAGE.glob("adapter/*.py"))  # only the adapter is given pytest's objects
    assert len(files) > 10
    uses = set()
    for file in files:
        for name in private_names_in(file.read_text(encoding="utf-8")):
            uses.add((file.relative_to(PACKAGE).as_posix(), name))
    assert uses == ALLOWED


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("from _pytest.runner import runtestprotocol", {"_pytest.runner"}),
        ("import xdist.dsession", {"xdist.dsession"}),
        ("self._item.session._setupstate", {"_setupstate"}),
        ("getattr(item, '_fixtureinfo', None)", {"_fixtureinfo"}),
        ("manager.get_plugin('capturemanager')", {"capturemanager"}),
        ("node.gateway.id", {"gateway"}),
        ("self._config.rootpath, slot._replace(number=1), function.__code__", set()),
    ],
)
def test_each_way_to_reach_a_private_name_is_seen(source, names):
    assert private_names_in(source) == names
