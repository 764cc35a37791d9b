"""Keeps known credentials out of what is stored, printed or sent to the judge."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_plugin_eval.agent import environment

MARK = "[REDACTED]"
_SHORTEST_SECRET = 8  # a shorter value is a placeholder, and would match ordinary words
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

    def text(self, text: str) -> str:
        return self._in_text.sub(MARK, text)

    def data(self, data: bytes) -> bytes:
        return self._in_bytes.sub(MARK.encode(), data)

    def value(self, value: Any) -> Any:
        """Any JSON-like value."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return value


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
