"""Keeps the report's compiled templates where Python keeps compiled modules, and on the same terms."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

_HERE = Path(__file__).parent


class _OptionalCache(jinja2.FileSystemBytecodeCache):
    """The package may be read-only, or its disk full. The templates are then compiled each time."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with contextlib.suppress(OSError):
                super().dump_bytecode(bucket)


def compiled_templates() -> jinja2.BytecodeCache:
    """Jinja notices an edited template, but not a new release of itself or other options in `html.py`."""
    version = f"{jinja2.__version__}-{(_HERE / 'html.py').stat().st_mtime_ns}"
    return _OptionalCache(str(_HERE / "__pycache__"), f"template-{version}-%s.cache")
