"""Recognises the files that editors, shells and test runs leave among a plugin's own."""

from __future__ import annotations

import os
import re
from pathlib import Path

_EDITORS_FILE = re.compile(
    r"\..*\.sw[a-p]|\.sw[a-p]|.*~|4913"  # Vim, and the backups of many others
    r"|\.#.*|#.*#"  # Emacs
    r"|.*___jb_\w+___|.*\.kate-swp|\.~lock\..*#|~\$.*|.*\.crswap|\.goutputstream-\w+"
    r"|.*\.tmp\.\d+\.\w+"  # Claude Code, if it is stopped as it saves a file
    r"|\.DS_Store|\.directory|\._.*|Thumbs\.db|desktop\.ini|.*:Zone\.Identifier|\.nfs[0-9a-f]+|\.fuse_hidden\w+"
)
_BACKUP_SUFFIXES = (".bak", ".orig", ".rej", ".save", ".tmp")
# A skill may ship any of these as an example, so they are by-products only where commands are typed.
_BY_PRODUCT = re.compile(
    r"\.(idea|vscode|vs|fleet|zed|history|direnv|cursor|windsurf|obsidian|nova|helix)|\.aider\..*"
    r"|.*\.(iml|code-workspace|sublime-workspace)|Session\.vim|\.?pytest\.(ini|toml)|tox\.ini"
    r"|coverage\.(xml|json|lcov)|\.coverage\..*|lcov\.info|htmlcov|playwright-report|.*\.egg-info"
    r"|.*\.(log|out|err|tmp|tsbuildinfo)|.*\.log[.-][\d-]+(\.gz)?|\.\w+_history"
    r"|\.(eslintcache|stylelintcache|nyc_output|turbo|ipynb_checkpoints|last-run\.json)"
)
_BY_PRODUCT_FILES = ("tags", ".project", ".classpath", ".pydevproject")  # a folder so named is none
_JUNIT_REPORT = re.compile(rb"<testsuites?[\s/>]")
_OF_CLAUDE_CODE = re.compile(r"\.claude/[^/]+\.(local\.\w+|lock)|CLAUDE\.local\.md")
_OF_A_COVERAGE_REPORT = ("lcov.info", "coverage-final.json", "clover.xml")
_OF_A_WEB_PAGE = (".html", ".css", ".js", ".png")
WORKTREES = ".claude/worktrees"  # Claude Code keeps the author's other checkouts there
_REPORT_FOLDERS = ("log", "logs", "reports", "test-results", "tmp")
OUTPUT_FOLDERS = (*_REPORT_FOLDERS, "coverage")

_TEXT_SUFFIXES = (".json", ".html", ".xml", ".md", ".txt", ".log", ".out")
_HEAD_BYTES = 2000
_SEARCHED_BYTES = 1 << 20
# A result or report that an earlier invocation left here holds the graders.
OUR_DOCUMENT = re.compile(
    rb'\A\{\s*"schemaVersion": ?1,\s*"claudeVersion"|<meta name="generator" content="pytest-plugin-eval'
    rb"|<title>Eval report \xe2\x80\x94 "  # of `claude plugin eval`
    rb"|\A## \S+ Plugin evals (passed|failed|partial): "
)
PYTESTS_OUTPUT = re.compile(
    rb'<testsuites name="pytest tests"|<title id="head-title">|\A\S*=+ test session starts'
)
# What only we write: in the terminal's header, summary and plan, and in pytest's JUnit and HTML reports.
_OUR_TERMINAL_LINE = re.compile(rb"plugin-eval: Claude Code \d|= plugin evals =|plan: \d+ runs, ")
_OUR_REPORT_FIELD = re.compile(rb'<property name="scores"|<th>Scores</th>')
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")
_QUIET_PROGRESS = re.compile(rb"[.FEsxX]*( *\[ *\d+%\])?|bringing up nodes\.*|warning: .*")


def is_editors_file(path: str | Path) -> bool:
    """A swap, lock or backup file, wherever it is."""
    name = os.path.basename(path)
    if _EDITORS_FILE.fullmatch(name):
        return True
    if not name.endswith(_BACKUP_SUFFIXES):
        return False
    original, suffix = os.path.splitext(path)
    return bool(suffix) and os.path.isfile(original)


def is_authors_setting(relative: Path) -> bool:
    """What Claude Code keeps for the author who works in the plugin's folder, such as their approvals."""
    return bool(_OF_CLAUDE_CODE.fullmatch(relative.as_posix()))


def is_where_output_goes(relative: Path) -> bool:
    """`relative` starts from the plugin's root."""
    is_a_log_beside_code = relative.parts[0] in ("hooks", "scripts") and ".log" in relative.suffixes
    return len(relative.parts) == 1 or relative.parts[0] in _REPORT_FOLDERS or is_a_log_beside_code


def looks_like_by_product(path: Path) -> bool:
    """An editor's settings, a log or a test report."""
    if _BY_PRODUCT.fullmatch(path.name):
        return True
    if path.name in _BY_PRODUCT_FILES:
        return path.is_file()
    if path.name == "coverage":
        return any(os.path.exists(path / name) for name in _OF_A_COVERAGE_REPORT)
    if path.suffix == ".jsonl":
        return path.parent.name in ("log", "logs")
    if path.suffix == ".md" or not path.is_file():
        return False
    head = head_of(path)
    return bool(PYTESTS_OUTPUT.search(head) or (path.suffix == ".xml" and _JUNIT_REPORT.search(head)))


def is_in_a_test_report(file: Path, relative: Path) -> bool:
    """These folders are judged file by file, since our output or the plugin's own text may be there too."""
    top = relative.parts[0]
    if top == "coverage" and file.suffix in _OF_A_WEB_PAGE:
        return os.path.exists(file.parents[len(relative.parts) - 2] / "index.html")
    return top == "test-results" and len(relative.parts) > 1


def is_style_of_a_report(path: Path) -> bool:
    """pytest-html writes this beside its page."""
    return path.parts[-2:] == ("assets", "style.css") and b"#results-table" in _both_ends(path)


def is_our_output(path: Path, relative: Path) -> bool:
    """A result, report or log of an evaluation, which would give the graders away."""
    if not _may_be_output(path, relative):
        return False
    head = head_of(path)
    if path.suffix == ".md":  # may quote the others
        return bool(OUR_DOCUMENT.match(head))
    if OUR_DOCUMENT.search(head):
        return True
    if path.suffix in (".html", ".xml"):
        return bool(PYTESTS_OUTPUT.search(head) and _OUR_REPORT_FIELD.search(_both_ends(path)))
    return path.suffix != ".json" and bool(_OUR_TERMINAL_LINE.search(_both_ends(path)))


def may_be_receiving_output(path: Path, relative: Path) -> bool:
    """Empty, or holding only what `pytest -q` prints while it runs: the shell may be sending ours there."""
    if path.suffix == ".md" or path.name.startswith(".") or not _may_be_output(path, relative):
        return False
    if any((folder / "SKILL.md").exists() for folder in path.parents[: len(relative.parts) - 1]):
        return False
    head = head_of(path)
    if not head:
        return True
    lines = _COLOUR.sub(b"", head).splitlines()
    return is_where_output_goes(relative) and all(_QUIET_PROGRESS.fullmatch(line) for line in lines)


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _may_be_output(path: Path, relative: Path) -> bool:
    return path.suffix in _TEXT_SUFFIXES or (not path.suffix and is_where_output_goes(relative))


def _both_ends(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(_SEARCHED_BYTES)
        file.seek(max(len(start), os.fstat(file.fileno()).st_size - _SEARCHED_BYTES))
        return start + file.read()
