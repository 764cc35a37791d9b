"""The `plugin-eval` command line. Each command is imported only when it is chosen."""

from __future__ import annotations

import argparse
import importlib.metadata
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from pytest_plugin_eval.errors import UserError

_USAGE_ERROR = 4  # as in pytest
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _run(_parser().parse_args(arguments))
    except UserError as error:
        print(f"plugin-eval: {error}", file=sys.stderr)
        return _USAGE_ERROR
    except KeyboardInterrupt:
        return _INTERRUPTED


def _run(given: argparse.Namespace) -> int:
    from pytest_plugin_eval.commands import compare

    return compare.run(given.before, given.after)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="plugin-eval", description="Tools for Claude Code plugin evals. To run a suite: pytest evals/"
    )
    version = importlib.metadata.version("pytest-plugin-eval")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    compare = commands.add_parser("compare", help="compare two results; exit 1 on a regression")
    for side in ("before", "after"):
        compare.add_argument(side, type=Path, metavar=side.upper(), help="a result's folder or JSON file")
    return parser
