"""Reads pytest's path arguments into `Targets`, and rewrites them so that pytest finds the cases."""

from __future__ import annotations

import os
import re
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.adapter.gates.one_combination import OnlyCombinations
from pytest_plugin_eval.adapter.targets import Targets
from pytest_plugin_eval.adapter.untested_plugins import look_for_untested_plugins
from pytest_plugin_eval.suite.layout import examples_files
from pytest_plugin_eval.suite.left_out import left_out_below

_RUN_ID = re.compile(r"(.+)\[((?:with|without|against)-\d+)\]")
_SET_GATE_ID = re.compile(r"(?:(?P<function>[^\[]+)\[pass_rate\]|pass_rate)(?:\[(?P<combination>.+)\])?")


def read_arguments(config: pytest.Config, targets: Targets) -> None:
    """Find the places that were asked for, and point each argument inside a case at the case's file."""
    _narrow_to_gates_combinations(config, targets)
    arguments = []
    for argument in config.args:
        rewritten = _rewrite(config, targets, str(argument))
        if rewritten:
            arguments += _examples_in(targets, str(argument))
            arguments.append(rewritten)
    paths = [targets.path_of(argument) for argument in arguments]
    targets.argument_paths = paths
    for path in paths:
        suite = targets.discovery.suite_at(path)
        if suite:
            targets.places[path] = suite

    typed = config.args_source is pytest.Config.ArgsSource.ARGS
    starts = []  # of the searches for more suites
    if targets.settings.all:
        starts = paths if typed else [config.invocation_params.dir]
    for start in starts:
        arguments += _add_places_below(config, targets, start)
    if starts:
        look_for_untested_plugins(config, targets, starts)
    if targets.settings.plugin and not targets.places and not typed:
        arguments = [_add_named_plugins_suite(targets)]
    if not arguments:
        raise pytest.UsageError("the given paths hold mocks or results, not eval cases")
    config.args[:] = dict.fromkeys(arguments)
    files = [path for path in paths if path.is_file()]
    _warn_of_files_left_out(targets, {*targets.places, *files, *starts})


def _narrow_to_gates_combinations(config: pytest.Config, targets: Targets) -> None:
    """If each argument is the gate of one model and effort, leave out the others."""
    known = [combination.label for combination in targets.settings.combinations]
    labels = set()
    for argument in config.args:
        gate = _SET_GATE_ID.fullmatch(str(argument).partition("::")[2])
        if gate is None or gate["combination"] not in known:
            return
        labels.add(gate["combination"])
    if labels:
        config.pluginmanager.register(OnlyCombinations(labels), "plugin-eval-only-combinations")


def _rewrite(config: pytest.Config, targets: Targets, argument: str) -> str | None:
    """The argument as pytest must get it, or None to drop it. A run's id becomes that of its case."""
    discovery = targets.discovery
    path = targets.path_of(argument)
    if not path.exists():
        return argument
    suite = discovery.suite_at(path)
    if suite is None:
        return argument
    file = discovery.enclosing_case(path, suite)
    if file is None and path.is_dir() and discovery.is_hidden(path, suite):
        return None  # as in `pytest evals/*`
    if file and path in examples_files(file.parent):
        return argument
    place, _, names = argument.partition("::")
    gate = _SET_GATE_ID.fullmatch(names)  # it stands for its set
    if gate and gate["function"]:
        names = gate["function"]
    elif path.name == "defaults.yaml" and (gate or not names):
        return os.path.dirname(place) or "."
    run = _RUN_ID.fullmatch(names)
    if run:
        names = run[1]
        targets.single_runs.setdefault((file or path, names), set()).add(run[2])
    if file and os.path.isabs(argument):
        place = str(file)
    elif file:  # kept relative, since remote workers have their own root
        place = os.path.relpath(file, config.invocation_params.dir)
    if names:
        return f"{place}::{names}"
    return place


def _examples_in(targets: Targets, argument: str) -> list[str]:
    """Arguments for the examples in a case's folder, since that folder's argument becomes the case's file."""
    path = targets.path_of(argument)
    suite = targets.discovery.suite_at(path)
    if "::" in argument or suite is None:
        return []
    file = targets.discovery.enclosing_case(path, suite)
    if file is None or file.parent != path:
        return []
    return [os.path.join(argument, each.name) for each in examples_files(path)]


def _add_places_below(config: pytest.Config, targets: Targets, start: Path) -> list[str]:
    """Ask for every suite below `start`. Return arguments for those that pytest would not reach."""
    if not start.is_dir() or start in targets.places:
        return []
    arguments = []
    for place, suite in targets.discovery.places_below(start).items():
        targets.places[place] = suite
        if not any(_reaches(config, path, place) for path in targets.argument_paths):
            arguments.append(str(place))
            _open_the_way(config, targets, start, place)
    return arguments


def _add_named_plugins_suite(targets: Targets) -> str:
    """Ask for the suite of the plugin that `--eval-plugin` names, and return its path."""
    folder = targets.discovery.default_target()
    suite = targets.discovery.suite_at(folder) if folder else None
    if folder is None or suite is None or not folder.is_dir():
        raise pytest.UsageError(f"{targets.settings.plugin} has no eval directory; give the path of a suite")
    targets.places[folder] = suite
    targets.uses_named_plugins_suite = True
    return str(folder)


def _warn_of_files_left_out(targets: Targets, searched: set[Path]) -> None:
    for path in sorted(searched):
        if searched.isdisjoint(path.parents):
            targets.discovery.warnings += left_out_below(path, targets.discovery)


def _open_the_way(config: pytest.Config, targets: Targets, start: Path, place: Path) -> None:
    """Mark the folders between `start` and a suite that pytest must enter against its own rules.

    pytest 9 drops an argument that lies below another, so the suite must be reached from above.
    """
    if not place.is_relative_to(start):
        return
    folder, is_closed = start, False
    for name in place.relative_to(start).parts[:-1]:
        folder /= name
        is_closed = is_closed or protocol.is_passed_over(config, name)
        if is_closed:
            targets.way_through.add(folder)


def _reaches(config: pytest.Config, start: Path, folder: Path) -> bool:
    """Whether pytest, given `start`, gets to `folder` on its own."""
    if not folder.is_relative_to(start):
        return False
    return not any(protocol.is_passed_over(config, name) for name in folder.relative_to(start).parts)
