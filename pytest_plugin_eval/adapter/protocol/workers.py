"""Uses the parts of xdist that it does not document."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from execnet import Channel

# xdist offers a plugin no channel of its own, but execnet can carry one in `workerinput`, under this key.
CHANNEL = "plugin_eval_ledger"


def open_channel(node: Any) -> tuple[Channel, str]:
    """A channel to a worker, and the worker's name. Both come from xdist's undocumented node."""
    channel = node.workerinput[CHANNEL] = node.gateway.newchannel()
    return channel, node.gateway.id


def distribution_mode(config: pytest.Config) -> str:
    """The value of `--dist`.

    A worker's own `option.dist` is always "no", so this reads the command line as first parsed.
    """
    return str(getattr(config.known_args_namespace, "dist", "no"))


def load_conftest(config: pytest.Config, path: Path) -> None:
    """Import a `conftest.py`, with those above it, and register their hooks.

    The controller collects nothing, so it has only the conftests at or above the paths it was given.
    """
    config.pluginmanager._loadconftestmodules(
        path,
        config.getoption("importmode"),
        config.rootpath,
        consider_namespace_packages=config.getini("consider_namespace_packages"),
    )
