"""The collector is slowed while cases are collected, and is then as the user wants it."""

import gc

import pytest

from pytest_plugin_eval.host.garbage import seldom_collecting_garbage


@pytest.fixture(autouse=True)
def usual_thresholds():
    before = gc.get_threshold()
    yield
    gc.set_threshold(*before)


@pytest.mark.parametrize("threshold", [0, 700])
def test_the_threshold_is_put_back_and_a_collector_that_is_off_stays_off(threshold):
    gc.set_threshold(threshold)
    before = gc.get_threshold()
    with seldom_collecting_garbage():
        assert (gc.get_threshold()[0] > threshold) == bool(threshold)
    assert gc.get_threshold() == before


def test_a_threshold_that_a_test_module_sets_stands():
    with seldom_collecting_garbage():
        gc.set_threshold(123)
    assert gc.get_threshold()[0] == 123
