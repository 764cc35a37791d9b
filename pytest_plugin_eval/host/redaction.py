"""Takes known secrets out of what is stored, printed or sent to the judge, and puts them back."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host.secrets import known_secrets, remember_secret, secrets_in

__all__ = ["Redactor", "Restorer", "SecretUnknownError", "remember_secret"]

MARK = "[REDACTED]"  # for a piece of a secret; a whole one is marked with its name
_SHORTEST_PIECE = 12
_STRIDE = _SHORTEST_PIECE // 2  # so that every such piece holds one whole stride
_PUBLIC_PREFIX = re.compile(r"^sk-ant-[a-z]+\d\d-")
_LOGIN_TOKEN = r"sk-ant-o[ar]t\d\d-[\w-]{20,}"  # we never read a login, so it is known by shape
_LOGIN_NAME = "login-token"
_CHECK_DIGITS = 4  # enough to notice another value, and too few to confirm a guess


class SecretUnknownError(UserError):
    """A stored run held a secret whose value is not known now."""


class Redactor:
    """Replaces each secret with `[REDACTED:NAME]`, and notes in `taken_out` which ones it met."""

    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        secrets = known_secrets() if env is None else secrets_in(env)
        self._names = _with_escaped_forms(secrets)
        pattern = "|".join([*map(re.escape, sorted(self._names, key=len, reverse=True)), _LOGIN_TOKEN])
        self._in_text = re.compile(pattern, re.ASCII)
        self._in_bytes = re.compile(_encoded(pattern))
        self._private_parts = [_PUBLIC_PREFIX.sub("", secret) for secret in secrets]
        self.taken_out: set[tuple[str, str]] = set()  # each name, with a check of its value

    def text(self, text: str) -> str:
        return self._in_text.sub(lambda found: self._mark(found[0]), text)

    def data(self, data: bytes) -> bytes:
        def mark(found: re.Match[bytes]) -> bytes:
            return _encoded(self._mark(found[0].decode(errors="surrogateescape")))

        return self._in_bytes.sub(mark, data)

    def value(self, value: Any) -> Any:
        """Any JSON-like value."""
        return _throughout(value, self.text)

    def quoting(self, value: Any) -> Any:
        """As `value`, for messages. They cut what they quote, so pieces of a secret go too."""
        return _throughout(value, self._without_pieces)

    def _mark(self, secret: str) -> str:
        name = self._names.get(secret, _LOGIN_NAME)
        self.taken_out.add((name, _check(secret)))
        return _mark_of(name)

    def _without_pieces(self, text: str) -> str:
        text = self.text(text)
        spans = {span for secret in self._private_parts for span in _pieces(secret, text)}
        kept = []
        done = 0
        for start, end in sorted(spans):
            if start >= done:
                kept += [text[done:start], MARK]
            done = max(done, end)
        return "".join([*kept, text[done:]])


class Restorer:
    """Puts back what a `Redactor` took out, so that a check for leaks fails on a stored run too."""

    def __init__(self, taken_out: Sequence[Sequence[str]]) -> None:
        """Raises `SecretUnknownError` unless each secret is known here, with the value that it had then."""
        known = {(name, _check(value)): value for value, name in _with_escaped_forms(known_secrets()).items()}
        self._values: dict[str, str] = {}
        for name, check in taken_out:
            if (name, check) not in known or _mark_of(name) in self._values:
                raise SecretUnknownError(
                    f"the stored run gave away {name}, and cannot be graded again without the value that "
                    "it had then; set that, or run the case anew"
                )
            self._values[_mark_of(name)] = known[name, check]

    def text(self, text: str) -> str:
        for mark, value in self._values.items():
            text = text.replace(mark, value)
        return text

    def data(self, data: bytes) -> bytes:
        for mark, value in self._values.items():
            data = data.replace(_encoded(mark), _encoded(value))
        return data

    def value(self, value: Any) -> Any:
        """Any JSON-like value."""
        return _throughout(value, self.text)


def _with_escaped_forms(secrets: Mapping[str, str]) -> dict[str, str]:
    """A trace holds a secret as JSON writes it, and twice over if a tool printed JSON."""
    names = dict(secrets)
    for value, name in secrets.items():
        for number, ascii_only in enumerate((False, True)):
            once = json.dumps(value, ensure_ascii=ascii_only)[1:-1]
            twice = json.dumps(once, ensure_ascii=False)[1:-1]
            names.setdefault(once, f"{name}.{2 * number + 1}")
            names.setdefault(twice, f"{name}.{2 * number + 2}")
    return names


def _throughout(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Mapping):
        return {_throughout(key, change): _throughout(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_throughout(item, change) for item in value]
    return value


def _mark_of(name: str) -> str:
    return f"[REDACTED:{name}]"


def _check(secret: str) -> str:
    return hashlib.sha256(_encoded(secret)).hexdigest()[:_CHECK_DIGITS]


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _pieces(secret: str, text: str) -> Iterator[tuple[int, int]]:
    """Where the text has a long enough stretch of the secret."""
    for offset in range(0, len(secret) - _STRIDE + 1, _STRIDE):
        at = -1
        while (at := text.find(secret[offset : offset + _STRIDE], at + 1)) >= 0:
            before = _alike(secret[:offset][::-1], text[max(0, at - offset) : at][::-1])
            after = _alike(secret[offset:], text[at : at + len(secret)])
            if before + after >= _SHORTEST_PIECE:
                yield at - before, at + after


def _alike(one: str, other: str) -> int:
    """The length of their common start."""
    shortest = min(len(one), len(other))
    return next((index for index in range(shortest) if one[index] != other[index]), shortest)
