"""Keeps every test away from the developer's credentials and configuration."""

import os

import pytest

pytest.register_assert_rewrite("harness")

from harness import Model, Project  # noqa: E402  (only now are its asserts rewritten)

_AMBIENT_PREFIXES = ("ANTHROPIC_", "CLAUDE", "AWS_", "EVAL_", "XDG_", "PYTEST_ADDOPTS")


@pytest.fixture(autouse=True)
def _sealed_environment(monkeypatch, tmp_path_factory):
    for name in list(os.environ):
        if name.startswith(_AMBIENT_PREFIXES) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    # A test that forgets its scripted model finds a closed port on loopback.
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")


@pytest.fixture
def model():
    model = Model()
    with model.api:
        yield model


@pytest.fixture
def project(tmp_path, model):
    return Project(tmp_path / "demo", model)
