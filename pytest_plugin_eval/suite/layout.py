"""The names that mean something in an eval directory."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterable
from pathlib import Path

PROMPT_FILE = "prompt.md"
CASE_FILE = "case.yaml"
DEFAULTS_FILE = "defaults.yaml"
ROUTING_FILES = ("routing.yaml", "routing.yml")
EXAMPLES_FILES = ("examples.yaml", "examples.yml")
TRIGGER_FILE = "trigger-eval.json"
EVALS_FILE = "evals.json"
COLLECTION_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
RESERVED_FOLDERS = ("mocks", "results")
TEST_FOLDERS = ("eval", "evaluation", "evaluations", "test", "tests", "testing", "benchmark", "benchmarks")
# These quote prompts and expectations, but are a case's own files or what skill-creator's runs wrote.
NEVER_COLLECTIONS = (
    *(CASE_FILE, "case.yml", DEFAULTS_FILE, "script.yaml"),
    *("eval_metadata.json", "grading.json", "benchmark.json", "feedback.json", "aggregate-result.json"),
)

_NAMED_FOR_EVALS = re.compile(r"(?<![a-z])(evals?|evalset|evaluations?|trigger(s|ing)?)(?![a-z])")
_DATA_FOLDER = re.compile(r"_*(fixtures?|files|test-?data|inputs|outputs)_*|_templates?|iteration-\d+")


@functools.lru_cache(maxsize=256)  # most cases have files of the same names
def is_named_for_evals(name: str) -> bool:
    """As are `evals.json`, `trigger_cases.jsonl` and `triggerEvals.json`, but not `retrieval.json`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower()
    return bool(_NAMED_FOR_EVALS.search(words))


def may_be_loose(file: Path) -> bool:
    """Whether a file outside any eval directory is worth a look."""
    return is_named_for_evals(file.name) or file.parent.name in ("eval", "evaluation", "evaluations")


def data_folder(names: Iterable[str]) -> str | None:
    """The first of these folders whose name says that it holds a run's input or output."""
    for name in names:
        if _DATA_FOLDER.fullmatch(name):
            return name
    return None


def groups_down_to(folder: Path, eval_dir: Path) -> list[Path]:
    """The eval directory, then each folder on the way down to this one. There are none if it is outside."""
    depth = len(eval_dir.parts)
    if folder.parts[:depth] != eval_dir.parts:
        return []
    groups = [eval_dir]
    for name in folder.parts[depth:]:
        groups.append(groups[-1] / name)
    return groups


def examples_files(folder: Path) -> list[Path]:
    """The files in a case's folder that hold examples for its graders."""
    return [folder / name for name in EXAMPLES_FILES if (folder / name).is_file()]


def canonical(name: str) -> str:
    """The name with its extension in lower case, since an extension counts in any letter case."""
    stem, dot, extension = name.rpartition(".")
    if not dot:
        return name
    return f"{stem}.{extension.lower()}"


def find(wanted: str, names: Iterable[str]) -> str | None:
    """How `wanted` is spelt among these names. The exact spelling wins."""
    return max((name for name in names if canonical(name) == wanted), default=None)


@functools.lru_cache(maxsize=256)
def meant_for(name: str) -> str | None:
    """The case file that this name is a slip for. Plurals are left alone: those are lists and notes."""
    folded = name.casefold().removesuffix(".txt").replace(".markdown", ".md").replace(".yml", ".yaml")
    stem, _, extension = folded.partition(".")
    wanted = {"md": PROMPT_FILE, "yaml": CASE_FILE}.get(extension)
    if wanted is None or stem in ("prompts", "cases"):
        return None
    right = wanted.partition(".")[0]
    slipped = abs(len(stem) - len(right)) <= 1 and difflib.SequenceMatcher(a=stem, b=right).ratio() > 0.8
    has_swapped_letters = sorted(stem) == sorted(right)
    if slipped or has_swapped_letters:
        return wanted
    return None


def as_list(value: object) -> object:
    """One value stands for a list of one."""
    if isinstance(value, str | dict):
        return [value]
    return value


def as_words(value: object) -> object:
    """`Read, Bash(git add, git rm)` stands for a list of two."""
    if not isinstance(value, str):
        return value
    return [word.strip() for word in re.findall(r"(?:\([^()]*\)|[^,])+", value) if word.strip()]


def as_tags(value: object) -> tuple[str, ...] | None:
    """The tags that this value of `tags` stands for. None if it is no list of words."""
    tags = as_words(value)
    if isinstance(tags, list) and all(isinstance(tag, str) for tag in tags):
        return tuple(tags)
    return None
