"""Counts, in a Python grader's source, the questions that it puts to the judge."""

from __future__ import annotations

import ast
import functools
from types import FunctionType

from pytest_plugin_eval.grading.python.own_code import node_of, own_layers, resolve
from pytest_plugin_eval.grading.python.syntax import called_name

_ASKING_HELPERS = ("assert_llm", "assert_baseline", "llm_score")
_DEPTH_OF_HELPERS = 4


def judge_questions(function: object, depth: int = _DEPTH_OF_HELPERS) -> int:
    """How many calls to the judge are written in the function and its helpers. A loop counts once."""
    layers = own_layers(function)
    if not layers:
        return 0
    return _questions_in(layers[-1], depth)


@functools.cache  # every row of a parametrized test has the same function
def _questions_in(function: FunctionType, depth: int) -> int:
    tree = node_of(function)
    if tree is None:
        return 0
    questions = 0
    for node in ast.walk(tree):
        if not isinstance(node, ast.Call):
            continue
        called = resolve(node.func, function)
        if called_name(node) in _ASKING_HELPERS or getattr(called, "__name__", "") in _ASKING_HELPERS:
            questions += 1
        elif depth and called is not function:
            questions += judge_questions(called, depth - 1)
    return questions
