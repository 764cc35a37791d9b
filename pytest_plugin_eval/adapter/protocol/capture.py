"""Reaches the real terminal through pytest's capture manager, which is not public."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import pytest


@contextlib.contextmanager
def keyboard_attached(config: pytest.Config) -> Iterator[None]:
    """Give standard input and output back to the user, between tests, so that a question can be asked."""
    capture = config.pluginmanager.get_plugin("capturemanager")
    if capture is None:
        yield
        return
    capture.suspend_global_capture(in_=True)
    try:
        yield
    finally:
        # Between tests pytest holds standard input only. Resuming and suspending brings that state back.
        capture.resume_global_capture()
        capture.suspend_global_capture()
