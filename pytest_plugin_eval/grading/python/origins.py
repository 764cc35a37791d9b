"""Where an exception, a frame or a path comes from."""

from __future__ import annotations

import dis
import os
from pathlib import Path
from types import FrameType

OUR_PACKAGE = "pytest_plugin_eval"


def last_instruction(error: BaseException) -> str:
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None:
        return ""
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]


def is_inside(path: str | os.PathLike[str] | None, folder: Path | None) -> bool:
    return path is not None and folder is not None and Path(os.path.abspath(path)).is_relative_to(folder)


def is_in(frame: FrameType, package: str) -> bool:
    return package_of(frame.f_globals.get("__name__", "")) == package


def package_of(module: str) -> str:
    return module.partition(".")[0]
