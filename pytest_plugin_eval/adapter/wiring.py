"""Registers the parts that this process plays: controller, worker, or both without xdist."""

from __future__ import annotations

import os
from typing import Any

import pytest

from pytest_plugin_eval.adapter import printing, script_entries
from pytest_plugin_eval.adapter.collection import Collection
from pytest_plugin_eval.adapter.example_hooks import ExampleHooks
from pytest_plugin_eval.adapter.gates.hooks import Gates
from pytest_plugin_eval.adapter.gates.regression import RegressionGates
from pytest_plugin_eval.adapter.local_workers import is_dry_run
from pytest_plugin_eval.adapter.other_tests import OtherTests
from pytest_plugin_eval.adapter.planning import DryRun
from pytest_plugin_eval.adapter.protocol import CHANNEL
from pytest_plugin_eval.adapter.resources import resources_of
from pytest_plugin_eval.adapter.rpc import RemoteController
from pytest_plugin_eval.adapter.signals import Interruptions
from pytest_plugin_eval.adapter.targets import Targets
from pytest_plugin_eval.adapter.unsupported import UnsupportedSystem
from pytest_plugin_eval.adapter.worker_hooks import WorkerHooks
from pytest_plugin_eval.engine.controller import Controller
from pytest_plugin_eval.grading.python import functions
from pytest_plugin_eval.host import memory, operating_system

RUNNING = "plugin-eval-running"


def register_plugins(config: pytest.Config, targets: Targets) -> None:
    """Called once the session is known to be ours."""
    register = config.pluginmanager.register
    resources = resources_of(config)
    gates = Gates(config, targets)
    register(gates, "plugin-eval-gates")
    register(Collection(targets), "plugin-eval-collection")  # later, so the gates' census sees its copies
    if targets.settings.fail_on_regression and targets.settings.against:
        register(RegressionGates(targets.settings, gates), "plugin-eval-regression-gates")
    if targets.settings.all:
        register(OtherTests(config, targets), "plugin-eval-other-tests")
    printing.register(config)
    if targets.settings.scripted:
        register(script_entries, "plugin-eval-script-entries")
    pytest.register_assert_rewrite(functions.PACKAGE)
    if is_dry_run(config):
        register(DryRun(targets, resources, gates), "plugin-eval-dry-run")
        return
    if not operating_system.can_run():
        register(UnsupportedSystem(), "plugin-eval-unsupported")
        return
    memory.free_large_blocks_at_once()
    interruptions = Interruptions()
    interruptions.install()
    config.add_cleanup(interruptions.uninstall)
    worker: dict[str, Any] = getattr(config, "workerinput", {})
    controller: Controller
    if worker:
        if CHANNEL not in worker:
            raise pytest.UsageError(
                "this worker was given eval cases, but the controller was not; check their paths"
            )
        controller = RemoteController(worker[CHANNEL], resources.cancel)
        interruptions.listeners.append(resources.cancel)
    else:
        from pytest_plugin_eval.adapter.controller_hooks import ControllerHooks

        _check_remote_workers(config)
        control = ControllerHooks(config, targets, resources, interruptions)
        register(control, "plugin-eval-control")
        controller = control.controller_for("main")
    register(ExampleHooks(resources, controller), "plugin-eval-examples")
    workers = worker.get("workercount", 1)
    register(WorkerHooks(targets, resources, controller, interruptions, gates, workers=workers), RUNNING)


def _check_remote_workers(config: pytest.Config) -> None:
    """Refuse a relative path with remote workers, which xdist answers with an internal error."""
    is_remote = any("socket=" in spec or "ssh=" in spec for spec in config.getoption("tx", None) or ())
    relative = [path for path in config.option.file_or_dir if not os.path.isabs(path)]
    if is_remote and relative:
        raise pytest.UsageError(
            f"xdist cannot pass a relative path to a remote worker; write -o testpaths={relative[0]}"
        )
