"""Keeps every test away from the developer's credentials and configuration."""

import pytest

pytest.register_assert_rewrite("harness")

from harness import Model, Project, seal  # noqa: E402  (only now are its asserts rewritten)


@pytest.fixture(autouse=True)
def _sealed_environment(monkeypatch, tmp_path_factory):
    seal(monkeypatch, tmp_path_factory.mktemp("home"))


@pytest.fixture
def model():
    model = Model()
    with model.api:
        yield model


@pytest.fixture
def project(tmp_path, model):
    return Project(tmp_path / "demo", model)
