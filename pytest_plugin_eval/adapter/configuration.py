"""Reads the options and ini keys into `Settings`."""

from __future__ import annotations

import argparse
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_plugin_eval.adapter.options import OPTIONS, Option
from pytest_plugin_eval.errors import UserError, did_you_mean
from pytest_plugin_eval.settings import Settings, model_label

# pytest's options, and those of its plugins, that name something to write.
_OUTPUTS_OF_OTHERS = ("xmlpath", "htmlpath", "log_file", "basetemp", "report_log", "debug")


def read_settings(config: pytest.Config, given: argparse.Namespace) -> Settings:
    """Take each setting from the command line, else from its ini key. A bad value raises `UserError`."""
    values = {}
    for option in OPTIONS:
        value = getattr(given, option.key)
        if value is not None:
            if option.multiplies:
                value = _of_the_last_source(option, value, config)
            _check(option, value, option.flag)
            values[option.setting] = _as_setting(option, value, config.invocation_params.dir)
        elif option.has_ini_key:
            value = _from_ini(option, config)
            if value is not None:
                values[option.setting] = value
    settings = Settings(**values)
    if settings.ablation == "none" and (given.eval_against or given.eval_min_delta is not None):
        raise UserError(
            "--eval-against and --eval-min-delta need a second arm, which --eval-ablation none leaves out"
        )
    if given.eval_fail_on_regression and (not settings.against or settings.ablation == "none"):
        raise UserError(
            "--eval-fail-on-regression needs an earlier version as the second arm; "
            "add --eval-against REF, and leave out --eval-ablation none"
        )
    _check_models(settings.model)
    return settings


def _of_the_last_source(option: Option, values: list[str], config: pytest.Config) -> list[str]:
    """Keep the values that were typed, else those of PYTEST_ADDOPTS, else those of the ini file's `addopts`.

    pytest joins the three in the opposite order, so the wanted values are the last ones.
    """
    for arguments in (config.invocation_params.args, shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))):
        count = _times_given(option.flag, arguments)
        if count:
            return values[-count:]
    return values


def _times_given(flag: str, arguments: Sequence[object]) -> int:
    count = 0
    for argument in map(str, arguments):
        if argument.partition("=")[0] == flag:
            count += 1
        elif argument.startswith("@") and os.path.isfile(argument[1:]):  # pytest reads arguments from it
            count += _times_given(flag, Path(argument[1:]).read_text(errors="replace").splitlines())
    return count


def _check_models(models: Sequence[str]) -> None:
    by_label: dict[str, str] = {}
    for model in models:
        if len(model.split()) > 1:
            raise UserError(
                f"--eval-model: {model!r} is not one model; repeat the option for each, "
                "or give each a line of its own in the ini file"
            )
        other = by_label.setdefault(model_label(model), model)
        if other != model:
            raise UserError(f"--eval-model: {other!r} and {model!r} would give their tests the same name")


def outputs_of(config: pytest.Config, settings: Settings) -> list[Path]:
    """The files and folders that this invocation writes. They change nothing about a plugin."""
    here = config.invocation_params.dir
    paths = []
    for option in OPTIONS:
        value = getattr(settings, option.setting)
        if option.path == "output" and isinstance(value, Path):
            paths.append(value)
    for name in _OUTPUTS_OF_OTHERS:
        path = config.getoption(name, None)
        if path:
            paths.append(here / os.path.expanduser(path))
    page = config.getoption("htmlpath", None)
    if page and not config.getoption("self_contained_html"):
        paths.append((here / page).parent / "assets" / "style.css")
    if config.pluginmanager.has_plugin("cacheprovider"):
        paths.append(config.rootpath / config.getini("cache_dir"))
    return [Path(os.path.normpath(path)) for path in paths]


def _from_ini(option: Option, config: pytest.Config) -> Any:
    """The setting that the option's ini key gives, or None. Paths start from the ini file's folder."""
    source = f"{config.inipath or '-o'}: {option.key}"
    try:
        value = config.getini(option.key)
    except (TypeError, ValueError, pytest.UsageError) as error:
        advice = "; for several, write one text with a value on each line" if option.multiplies else ""
        raise UserError(f"{source}: {error}{advice}") from None
    if value is None:
        return None
    if option.multiplies and isinstance(value, str) and value.strip():
        value = [line.strip() for line in value.splitlines() if line.strip()]
    if option.name == "mocks" and value == "off":
        raise UserError(f"{source}: real servers start only from the command line; pass --eval-mocks off")
    _check(option, value, source)
    base = config.invocation_params.dir
    if config.inipath:
        base = config.inipath.parent
    if option.path == "maybe" and (value.startswith(".") or "/" in value) and (base / value).exists():
        return str(base / value)
    return _as_setting(option, value, base)


def _check(option: Option, value: Any, source: str) -> None:
    if option.multiplies and isinstance(value, list):
        for each in value:
            _check(option, each, source)
        return
    choices = option.metavar.split("|")
    if len(choices) > 1 and value not in choices:
        raise UserError(
            f"{source}: {value!r} is not one of {', '.join(choices)}{did_you_mean(value, choices)}"
        )
    if option.accepts and not option.accepts.lowest <= value <= option.accepts.highest:
        raise UserError(f"{source}: needs {option.accepts.words}, not {value!r}")
    if option.name == "json" and value != "-" and not value.lower().endswith(".json"):
        raise UserError(f"{source}: needs a path that ends in .json, or -, not {value!r}")
    if value == "" or (option.multiplies and not (isinstance(value, str) and value.strip())):
        raise UserError(f"{source}: needs a value, not {value!r}")


def _as_setting(option: Option, value: Any, base: Path) -> Any:
    if option.name == "json" and value == "-":
        return value
    if option.path == "output":
        return Path(os.path.normpath(base / os.path.expanduser(value)))
    if option.multiplies:
        return tuple(dict.fromkeys(value))
    if option.kind == "linelist":
        return tuple(value)
    return value
