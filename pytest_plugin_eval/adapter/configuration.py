"""Reads the options and ini keys into `Settings`."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from pytest_plugin_eval.adapter.options import OPTIONS, Option
from pytest_plugin_eval.errors import UserError, did_you_mean
from pytest_plugin_eval.settings import Settings

_PATHS = ("output_dir", "json", "report", "summary")
_MAY_BE_PATHS = ("plugin", "claude", "against")
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "runs": (lambda runs: 1 <= runs <= 50, "a whole number from 1 to 50"),
    "threshold": (lambda score: 0 <= score <= 1, "a number from 0 to 1"),
    "min_delta": (lambda delta: -1 <= delta <= 1, "a number from -1 to 1"),
    "max_cost_usd": (lambda usd: 0 <= usd < math.inf, "an amount of 0 or more"),
    "json": (lambda path: path == "-" or path.lower().endswith(".json"), "a path that ends in .json, or -"),
}


def read_settings(config: pytest.Config, given: argparse.Namespace) -> Settings:
    values = {
        "eval_dir" if option.name == "dir" else option.name: _value(option, config, given)
        for option in OPTIONS
    }
    settings = Settings(**{name: value for name, value in values.items() if value is not None})
    if settings.ablation == "none" and (given.eval_against or given.eval_min_delta is not None):
        raise UserError(
            "--eval-against and --eval-min-delta need a second arm, which --eval-ablation none leaves out"
        )
    return settings


def outputs_of(config: pytest.Config, settings: Settings) -> list[Path]:
    """The files and folders that this invocation writes. They change nothing about a plugin."""
    here = config.invocation_params.dir
    ours = (getattr(settings, name) for name in _PATHS)
    names = ("xmlpath", "htmlpath", "log_file", "basetemp", "report_log", "debug")
    theirs = [here / os.path.expanduser(path) for name in names if (path := config.getoption(name, None))]
    if (page := config.getoption("htmlpath", None)) and not config.getoption("self_contained_html"):
        theirs.append((here / page).parent / "assets" / "style.css")
    if config.pluginmanager.has_plugin("cacheprovider"):
        theirs.append(config.rootpath / config.getini("cache_dir"))
    return [Path(os.path.normpath(path)) for path in (*ours, *theirs) if isinstance(path, Path)]


def _value(option: Option, config: pytest.Config, given: argparse.Namespace) -> Any:
    value, source, base = getattr(given, option.key), option.flag, config.invocation_params.dir
    if value is None and option.lasting:
        source, base = f"{config.inipath or '-o'}: {option.key}", (config.inipath or base / "-").parent
        try:
            value = config.getini(option.key)
        except (TypeError, ValueError, pytest.UsageError) as error:
            raise UserError(f"{source}: {error}") from None
        if option.name == "mocks" and value == "off":
            raise UserError(f"{source}: real servers start only from the command line; pass --eval-mocks off")
    if value is None:
        return None
    choices = option.metavar.split("|")
    if len(choices) > 1 and value not in choices:
        raise UserError(
            f"{source}: {value!r} is not one of {', '.join(choices)}{did_you_mean(value, choices)}"
        )
    is_valid, wanted = _RULES.get(option.name, (lambda value: value != "", "a value"))
    if not is_valid(value):
        raise UserError(f"{source}: needs {wanted}, not {value!r}")
    if option.name in _PATHS and (option.name, value) != ("json", "-"):
        return Path(os.path.normpath(base / os.path.expanduser(value)))
    if option.name in _MAY_BE_PATHS and source != option.flag and value.startswith(".") | ("/" in value):
        return str(base / value) if (base / value).exists() else value
    return tuple(value) if option.kind == "linelist" else value
