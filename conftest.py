"""Keeps every test away from the developer's credentials and configuration."""

import os

import pytest
import shared_findings
import warm_pytest

pytest.register_assert_rewrite("harness")

from harness import Model, Project, seal  # noqa: E402  (only now are its asserts rewritten)

warm_pytest.start_supervisors_without_coverage()


@pytest.fixture(autouse=True)
def _sealed_environment(monkeypatch, tmp_path_factory):
    seal(monkeypatch, tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True, scope="session")
def _shared_findings(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base = base.parent  # all workers have this one in common
    folder = base / "findings"
    folder.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(shared_findings.FOLDER_VARIABLE, str(folder))
        yield


@pytest.fixture
def asking_anew(monkeypatch):
    """Each session checks its plugin and observes the first request itself, as a user's does."""
    monkeypatch.delenv(shared_findings.FOLDER_VARIABLE)


@pytest.fixture
def measuring_workers(monkeypatch):
    """Coverage follows a session into the workers of `-n`. That is slow, so only their own tests ask."""
    monkeypatch.setenv(warm_pytest.MEASURE_WORKERS, "1")


@pytest.fixture
def model():
    model = Model()
    with model.api:
        yield model


@pytest.fixture
def project(tmp_path, model):
    return Project(tmp_path / "demo", model)
