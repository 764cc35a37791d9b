"""The judge's votes on graders' examples. They belong to no run, so each is a file in the result's folder."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from pytest_plugin_eval.store.folder import write_whole

_FOLDER = "example-votes"


def folders_with_votes(results: Iterable[Path]) -> list[Path]:
    """Those of these results' folders that hold such votes, the latest first."""
    return [folder for folder in sorted(results, reverse=True) if (folder / _FOLDER).is_dir()]


def read_vote(results: Iterable[Path], key: str) -> str | None:
    """The first stored answer of this name. A damaged one is passed over."""
    for folder in results:
        try:
            return str(json.loads((folder / _FOLDER / f"{key}.json").read_bytes()))
        except (OSError, ValueError):
            continue
    return None


def write_vote(result: Path, key: str, answer: str) -> None:
    (result / _FOLDER).mkdir(exist_ok=True)
    write_whole(result / _FOLDER / f"{key}.json", json.dumps(answer).encode())
