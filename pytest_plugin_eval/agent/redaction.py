"""Keeps known credentials out of what is stored, printed or sent to the judge."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pytest_plugin_eval.agent import environment

MARK = "[REDACTED]"
_SHORTEST_SECRET = 8  # a shorter value is a placeholder, and would match ordinary words
_SHORTEST_PIECE = 12
_STRIDE = _SHORTEST_PIECE // 2  # so that every such piece holds one whole stride
_PUBLIC_PREFIX = re.compile(r"^sk-ant-[a-z]+\d\d-")
_LOGIN_TOKEN = r"sk-ant-o[ar]t\d\d-[\w-]{20,}"  # we never read a login, so it is known by shape


class Redactor:
    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        secrets = {
            value for value in _secrets(env or environment.inherited()) if len(value) >= _SHORTEST_SECRET
        }
        forms = secrets | {json.dumps(secret)[1:-1] for secret in secrets}
        pattern = "|".join([*map(re.escape, sorted(forms, key=len, reverse=True)), _LOGIN_TOKEN])
        self._in_text = re.compile(pattern, re.ASCII)
        self._in_bytes = re.compile(pattern.encode(errors="surrogateescape"))
        self._private_parts = [_PUBLIC_PREFIX.sub("", secret) for secret in secrets]

    def text(self, text: str) -> str:
        return self._in_text.sub(MARK, text)

    def data(self, data: bytes) -> bytes:
        return self._in_bytes.sub(MARK.encode(), data)

    def value(self, value: Any) -> Any:
        """Any JSON-like value."""
        return self._throughout(value, self.text)

    def quoting(self, value: Any) -> Any:
        """As `value`, for messages. They cut what they quote, so pieces of a credential go too."""
        return self._throughout(value, self._without_pieces)

    def _throughout(self, value: Any, clean: Callable[[str], str]) -> Any:
        if isinstance(value, str):
            return clean(value)
        if isinstance(value, Mapping):
            return {self.value(key): self._throughout(item, clean) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._throughout(item, clean) for item in value]
        return value

    def _without_pieces(self, text: str) -> str:
        text = self.text(text)
        kept, done = [], 0
        for start, end in sorted({span for secret in self._private_parts for span in _pieces(secret, text)}):
            if start >= done:
                kept += [text[done:start], MARK]
            done = max(done, end)
        return "".join([*kept, text[done:]])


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


def _secrets(env: Mapping[str, str]) -> Iterator[str]:
    for name, value in env.items():
        if name.endswith("HEADERS"):
            for header, _, content in (line.partition(":") for line in value.splitlines()):
                if re.search("auth|key|token|secret|cookie", header, re.IGNORECASE):
                    yield from content.split()[-1:]
        elif environment.is_secret(name):
            yield value.strip()
        elif password := re.match(r"\w+://[^/:@]*:([^/]+)@", value):
            yield password[1]
