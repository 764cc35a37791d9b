"""The `plugin-eval` command line. Each command is imported only when it is chosen."""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from pytest_plugin_eval.errors import UserError

_USAGE_ERROR = 4  # as in pytest
_INTERRUPTED = 130
_CLOSED_PIPE = 141  # as for a program that SIGPIPE ended
_HOW_TO_RUN = """\
running a suite:
  pytest evals/ -n auto    run every case, with and without the plugin
  pytest evals/ --co       check the cases and estimate the cost; free
  pytest --help            the options of a run, which all start with --eval-
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    try:
        code = _run(_parser().parse_args(arguments))
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # as into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits
        return _CLOSED_PIPE
    except (UserError, OSError) as error:
        print(f"plugin-eval: {error}", file=sys.stderr)
        return _USAGE_ERROR
    except KeyboardInterrupt:
        return _INTERRUPTED


def _run(given: argparse.Namespace) -> int:
    if given.command == "init":
        from pytest_plugin_eval.commands import init

        return init.run(given.name, bare=given.bare, eval_dir=given.eval_dir, claude=given.eval_claude)
    if given.command == "doctor":
        from pytest_plugin_eval.commands import doctor

        return doctor.run(given.eval_claude)
    if given.command == "show":
        from pytest_plugin_eval.commands import show

        return show.run(given.case, given.run, given.result, verbose=given.verbose)
    from pytest_plugin_eval.commands import compare

    if given.more:
        return compare.show_history([given.before, given.after, *given.more])
    return compare.run(given.before, given.after)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="plugin-eval",
        description="Tools for Claude Code plugin evals.",
        epilog=_HOW_TO_RUN,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    version = importlib.metadata.version("pytest-plugin-eval")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    init = commands.add_parser("init", help="write cases with Claude, or a blank one with --bare")
    init.add_argument("name", nargs="?", metavar="NAME", help="the name of the first case")
    init.add_argument("--bare", action="store_true", help="write a blank case called NAME and start nothing")
    init.add_argument("--eval-dir", metavar="DIR", help="default: the manifest's, else evals")

    doctor = commands.add_parser("doctor", help="check that runs work and are isolated here; free")
    for command in (init, doctor):
        command.add_argument("--eval-claude", metavar="PATH", help="the Claude Code binary")

    show = commands.add_parser("show", help="print the latest result, a case, or the whole of a run")
    show.add_argument("case", nargs="?", metavar="CASE", help="a case's name or node id")
    show.add_argument("run", nargs="?", metavar="RUN", help="one of its runs, such as with-1")
    show.add_argument(
        "--result", type=Path, metavar="PATH", help="a result's folder or JSON file; default: the latest"
    )
    show.add_argument("-v", "--verbose", action="store_true", help="every case's row, with its interval")

    compare = commands.add_parser("compare", help="compare two results, or show the history of more")
    for side in ("before", "after"):
        compare.add_argument(side, type=Path, metavar=side.upper(), help="a result's folder or JSON file")
    compare.add_argument(
        "more", type=Path, nargs="*", default=[], metavar="MORE", help="more results, for each case's history"
    )
    return parser
