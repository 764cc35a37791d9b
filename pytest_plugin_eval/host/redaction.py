"""Takes known secrets out of what is stored, printed or sent to the judge, and puts them back."""

from __future__ import annotations

import base64
import functools
import hashlib
import html
import json
import math
import re
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host.secrets import SHORTEST_SECRET, known_secrets, remember_secret, secrets_in

__all__ = ["Redactor", "Restorer", "SecretUnknownError", "redact", "redact_message", "remember_secret"]

Value = TypeVar("Value")

MARK = "[REDACTED]"  # for a piece of a secret; a whole one is marked with its name
_SHORTEST_PIECE = 12
_STRIDE = _SHORTEST_PIECE // 2  # so that every such piece holds one whole stride
_PUBLIC_PREFIX = re.compile(r"^sk-ant-[a-z]+\d\d-")
_LOGIN_TOKEN = r"sk-ant-o[ar]t\d\d-[\w-]{20,}"  # we never read a login, so it is known by shape
_LOGIN_NAME = "login-token"
_BASE64_LINE = 76
# The signs that an encoder leaves in a URL: none, Python's `quote`, and JavaScript's three.
_LEFT_IN_A_URL = {"all": "", "path": "/", "part": "!'()*", "whole": "!'()*#$&+,/:;=?@", "form": "*"}
# The signs that an encoder of JSON writes as `\u0026`, though it need not.
_ESCAPED_IN_JSON = {"go": "&<>", "gson": "&<>'=", "dotnet": "&<>'+`"}
_CHECK_DIGITS = 4  # enough to notice another value, and too few to confirm a guess


class SecretUnknownError(UserError):
    """A stored run held a secret whose value is not known now."""


def redact(value: Value) -> Value:
    """Replace each known secret in a text, or in any JSON-like value, with `[REDACTED:NAME]`."""
    return cast(Value, Redactor().value(value))


def redact_message(value: Value) -> Value:
    """As `redact`, and replace pieces of a secret too, since a message may cut what it quotes."""
    return cast(Value, Redactor().message(value))


class Redactor:
    """Replaces secrets, and notes in `taken_out` which ones it met.

    Build one for each stored run, and store `taken_out` with the run: a `Restorer` needs it. All other
    output goes through `redact` or `redact_message`.
    """

    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        """It looks for every known secret or, given `env`, only for those in it."""
        secrets = known_secrets() if env is None else secrets_in(env)
        self._patterns = _patterns_for(tuple(secrets.items()))
        self.taken_out: set[tuple[str, str]] = set()  # each name, with a check of its value

    def text(self, text: str) -> str:
        def mark(found: re.Match[str]) -> str:
            return self._mark(found[0])

        return self._patterns.in_text.sub(mark, text)

    def data(self, data: bytes) -> bytes:
        def mark(found: re.Match[bytes]) -> bytes:
            return _encoded(self._mark(found[0].decode(errors="surrogateescape")))

        return self._patterns.in_bytes.sub(mark, data)

    def value(self, value: Any) -> Any:
        """Redact every text in a JSON-like value."""
        return _throughout(value, self.text)

    def message(self, value: Any) -> Any:
        """As `value`, and replace pieces of a secret too."""
        return _throughout(value, self._without_pieces)

    def _mark(self, secret: str) -> str:
        name = self._patterns.names.get(secret, _LOGIN_NAME)
        self.taken_out.add((name, _check(secret)))
        return _mark_of(name)

    def _without_pieces(self, text: str) -> str:
        text = self.text(text)
        spans: set[tuple[int, int]] = set()
        for secret in self._patterns.private_parts:
            spans.update(_pieces(secret, text))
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
        known = {}
        for value, name in _with_encoded_forms(known_secrets()).items():
            known[name, _check(value)] = value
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
        """Restore every text in a JSON-like value."""
        return _throughout(value, self.text)


@dataclass(frozen=True, kw_only=True)
class _Patterns:
    """What to search for, given one set of secrets."""

    names: Mapping[str, str]  # by each form of each value
    in_text: re.Pattern[str]
    in_bytes: re.Pattern[bytes]
    private_parts: Sequence[str]  # each value without the prefix that all keys share


@functools.lru_cache(maxsize=1)
def _patterns_for(secrets: tuple[tuple[str, str], ...]) -> _Patterns:
    """Compile the search for these pairs of a value and its name. It is kept until they change."""
    names = _with_encoded_forms(dict(secrets))
    pattern = "|".join([*_alternatives(names), _LOGIN_TOKEN])
    return _Patterns(
        names=names,
        in_text=re.compile(pattern, re.ASCII),
        in_bytes=re.compile(_encoded(pattern)),
        private_parts=[_PUBLIC_PREFIX.sub("", value) for value, _ in secrets],
    )


def _alternatives(forms: Iterable[str]) -> list[str]:
    """Patterns for the forms, longest first. Those that start alike share one, which is far faster."""
    by_start: dict[str, list[str]] = {}
    short = []
    for form in sorted(forms, key=len, reverse=True):
        if len(form) >= SHORTEST_SECRET:
            by_start.setdefault(form[0], []).append(re.escape(form[1:]))
        else:  # only as a whole word, since an id or a hash may hold its characters by chance
            short.append(re.escape(form))
    patterns = [f"{re.escape(start)}(?:{'|'.join(rests)})" for start, rests in by_start.items()]
    if short:
        patterns.append(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:{'|'.join(short)})(?![A-Za-z0-9])")
    return patterns


def _with_encoded_forms(secrets: Mapping[str, str]) -> dict[str, str]:
    """Add each secret in lower case, in base64 and hex, and with the escapes of a URL, of JSON or of HTML.

    Stored runs hold the names of these forms. The first name for a text wins, so add new forms last.
    """
    names = dict(secrets)
    for value, name in secrets.items():
        for number, ascii_only in enumerate((False, True)):
            once = _in_json(value, ascii_only=ascii_only)
            twice = _in_json(once)
            names.setdefault(once, f"{name}.{2 * number + 1}")
            names.setdefault(twice, f"{name}.{2 * number + 2}")
        if len(value) >= _SHORTEST_PIECE:  # a failed `assert "x" in text.lower()` shows it so
            names.setdefault(value.lower(), f"{name}.lower")
        names.setdefault(urllib.parse.quote(_encoded(value), safe=""), f"{name}.url")
        for number, form in enumerate(_base64_forms(_encoded(value)), start=1):
            if len(form) >= SHORTEST_SECRET:
                names.setdefault(form, f"{name}.base64-{number}")
    for value, name in secrets.items():
        for kind, form in (*_url_forms(value), *_json_forms(value), *_html_forms(value)):
            names.setdefault(form, f"{name}.{kind}")
            names.setdefault(_in_json(form), f"{name}.{kind}-in-json")
    for value, name in secrets.items():
        in_a_url = urllib.parse.quote(_encoded(value), safe="")
        names.setdefault(urllib.parse.quote(in_a_url), f"{name}.url-twice")  # in a redirect's parameter
        if len(value) >= SHORTEST_SECRET:
            names.setdefault(_encoded(value).hex(), f"{name}.hex")
            names.setdefault(_encoded(value).hex().upper(), f"{name}.hex-upper")
    return names


def _in_json(text: str, *, ascii_only: bool = False) -> str:
    return json.dumps(text, ensure_ascii=ascii_only)[1:-1]


def _url_forms(secret: str) -> Iterator[tuple[str, str]]:
    for kind, left in _LEFT_IN_A_URL.items():
        form = urllib.parse.quote(_encoded(secret), safe=left)
        with_plus = form.replace("%20", "+")
        for suffix, each in (("", form), ("-plus", with_plus), ("-tilde", with_plus.replace("~", "%7E"))):
            yield f"url-{kind}{suffix}", each
            yield f"url-{kind}{suffix}-lower", re.sub("%..", lambda code: code[0].lower(), each)


def _json_forms(secret: str) -> Iterator[tuple[str, str]]:
    for suffix, ascii_only in (("", False), ("-ascii", True)):
        plain = _in_json(secret, ascii_only=ascii_only)
        yield f"json-slash{suffix}", plain.replace("/", "\\/")
        for kind, signs in _ESCAPED_IN_JSON.items():
            form = plain.translate({ord(sign): f"\\u{ord(sign):04x}" for sign in signs})
            yield f"json-{kind}{suffix}", form
            yield f"json-{kind}{suffix}-upper", re.sub(r"(?<=\\u)\w{4}", lambda code: code[0].upper(), form)


def _html_forms(secret: str) -> Iterator[tuple[str, str]]:
    """Encoders agree on `&`, `<` and `>`, and differ on quotes."""
    form = html.escape(secret, quote=False)
    for first, double in enumerate(('"', "&quot;", "&#34;")):
        for second, single in enumerate(("'", "&#x27;", "&#39;", "&#039;", "&apos;")):
            yield f"html-{first}{second}", form.replace('"', double).replace("'", single)


def _base64_forms(secret: bytes) -> list[str]:
    """The characters that the secret alone decides, for each of its three places in a group of bytes.

    One of them is in `Authorization: Basic`, whatever the user's name.
    """
    forms = []
    for shift in range(3):
        encoded = base64.b64encode(bytes(shift) + secret).decode()
        start = math.ceil(shift * 8 / 6)
        end = (shift + len(secret)) * 8 // 6
        forms.append(encoded[start:end])
    unshifted = forms[0]
    for start in range(0, len(unshifted), _BASE64_LINE):  # as `base64` wraps it
        forms.append(unshifted[start : start + _BASE64_LINE])
    return forms


def _throughout(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if value is None or isinstance(value, int | float):  # most values, and the next check is slow
        return value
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
    """Find the start and end of each long enough stretch of the secret in the text."""
    for offset in range(0, len(secret) - _STRIDE + 1, _STRIDE):
        stride = secret[offset : offset + _STRIDE]
        at = text.find(stride)
        while at >= 0:
            before = _common_start_length(secret[:offset][::-1], text[max(0, at - offset) : at][::-1])
            after = _common_start_length(secret[offset:], text[at : at + len(secret)])
            if before + after >= _SHORTEST_PIECE:
                yield at - before, at + after
            at = text.find(stride, at + 1)


def _common_start_length(one: str, other: str) -> int:
    shortest = min(len(one), len(other))
    for index in range(shortest):
        if one[index] != other[index]:
            return index
    return shortest
