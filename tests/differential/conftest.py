import pytest

pytest.register_assert_rewrite("side_by_side", "deliberate")

from side_by_side import Suite  # noqa: E402  (only now are its asserts rewritten)


@pytest.fixture
def suite(project):
    return Suite(project)
