"""Which values a Python grader may return as a score."""

from __future__ import annotations

import numbers
import reprlib
from decimal import Decimal
from fractions import Fraction

from pytest_plugin_eval.errors import UserError

NOT_AN_INT = (
    "an int is usually a count or an exit code; return a bool or a float such as 1.0, or use `assert`"
)
ON_EVERY_PATH = "return a score on every path, or use `assert`"
# In single precision, the cosine of a vector with itself can be 0.99999994 or 1.0000001.
_ROUNDING_ERROR = 5e-7


def read_score(returned: object) -> float:
    """A bool, or a float from 0 to 1, as a plain float. Anything else raises `UserError`."""
    number = returned
    if not isinstance(returned, numbers.Real) and getattr(returned, "ndim", None) == 0:
        number = returned.item()  # type: ignore[attr-defined]  # NumPy's bool, or an array of no dimension
    shown = reprlib.repr(returned)
    if isinstance(number, bool):
        return float(number)
    if isinstance(number, numbers.Integral):
        raise UserError(f"it returned {shown}: {NOT_AN_INT}")
    if not isinstance(number, numbers.Real | Decimal):
        raise UserError(f"it returned {shown}; return a bool or a float from 0 to 1, or use `assert`")
    score = float(number)
    if not -_ROUNDING_ERROR < score < 1 + _ROUNDING_ERROR:  # NaN too
        raise UserError(f"it returned {shown}, but a score is from 0 to 1")
    if score < _ROUNDING_ERROR:
        return 0.0
    if score > 1 - _ROUNDING_ERROR:
        return 1.0
    return float(Fraction(str(number)))  # by way of its digits, since float(float32(0.7)) is below 0.7
