"""Which values are secrets. A variable's name decides, never the look of its value."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from pytest_plugin_eval.host import environment

SHORTEST_SECRET = 8  # a shorter value is a placeholder, and would match ordinary words
# A short value that mixes letters with digits or signs is no word or count, so it can be looked for.
_DISTINCT_THOUGH_SHORT = re.compile(r"(?=.*[A-Za-z])(?=.*[^A-Za-z\s_.-])\S{4,}")
_PLACEHOLDER = re.compile(
    r"((my|sk|a)[-_]?)?(test|dummy|fake|mock|none|unused|example|sample|secret|token|key|abc|x*)([-_]?key)?"
    r"|true|false",
    re.IGNORECASE,
)
_SWITCHES = ("true", "false", "none")
_SECRET_WORD = re.compile(
    r"(^|_)(KEY|API_?KEYS?|TOKEN|SECRETS?|PASS(WORD|WD|PHRASE)?|PWD|PAT|AUTH(ORIZATION)?|CRED(ENTIAL)?S?"
    r"|COOKIE|WEBHOOK|JWT)(_|$)"
)
# These keys name a thing and open nothing, and these endings describe a secret without being one.
_NO_SECRET = re.compile(
    r"(PROJECT|ISSUE|TICKET|SPACE|TEAM|BOARD|PARTITION|SORT|PRIMARY|FOREIGN|CACHE|OBJECT|PUBLIC)_KEY$"
    r"|_(FILE|PATH|DIR|NAME|TYPE|MODE|METHOD|LIMIT|BUDGET|COUNT|RATE)$"
    r"|_(USER(NAME)?|EMAIL|PROVIDER|EVENTS?|VAULT|REGION|HOST|DOMAIN|SCOPES?)$"
    r"|_(AUTH|TOKEN)_(UR[IL]|ENDPOINT)$"
)
_SECRET_FIELD = re.compile("auth|key|token|secret|cookie|password", re.IGNORECASE)
_DESCRIBES = re.compile(r"(ur[il]|type|id|method|domain)$", re.IGNORECASE)
_JSON_FIELD = re.compile(r'"([\w-]{1,80})"\s*:\s*"((?:[^"\\]|\\.)*)"')
_LONG_PIECE = re.compile(r"(?<![^\s,])(?!-----)[^\s,]{16,}(?<!-----)(?![^\s,])")
_NAMED_VALUE = re.compile(r"(?:^|[; ])[\w.@-]{1,80}[:=]([^\s;]+)")
_LETTERS_AND_DIGITS = re.compile(r"(?=\D*\d)(?=[^A-Za-z]*[A-Za-z])")
_ADDRESS = re.compile(r"[\w+.:-]{1,40}://")
_URL_WITH_PASSWORD = re.compile(r"^[\w+.:-]{1,40}://[^/:@]*:([^/]+)@")
_GO_ADDRESS = re.compile(r"^[\w.-]{1,80}:(\S+)@(?:tcp|unix)\(")
_URL_WITH_TOKEN = re.compile(r"^https?://([^/:@]{16,})@")
_PARAMETER = re.compile(
    r"(?:(?:^|[?&; ])(?:password|pwd)=|[?&;]\w{0,20}(?:secret|token|key|sig)=(?=[^&;\s]{16}))([^&;\s]+)",
    re.IGNORECASE,
)

# What cases have brought, as names by value. It only grows, so each thread may read it.
_remembered: dict[str, str] = {}


def known_secrets() -> dict[str, str]:
    """Every secret that a run of this process could come across, as names by value."""
    return {**_remembered, **secrets_in(environment.inherited())}


def remember_secret(name: str, value: str) -> None:
    """From now on, keep this value out of all output."""
    if _can_be_redacted(value):
        _remembered.setdefault(value, name)


def would_be_shown(value: str) -> bool:
    """Whether a sensitive value is too much like ordinary text to be redacted, and is no placeholder."""
    return not _can_be_redacted(value) and not _PLACEHOLDER.fullmatch(value)


def is_in_place_of_a_secret(name: str, value: str) -> bool:
    """Whether such a variable is empty or holds a word like `dummy`. `EVAL_AUTH_ON=true` is a setting."""
    return names_a_secret(name) and bool(_PLACEHOLDER.fullmatch(value)) and value.lower() not in _SWITCHES


def _can_be_redacted(value: str) -> bool:
    return len(value) >= SHORTEST_SECRET or bool(_DISTINCT_THOUGH_SHORT.fullmatch(value))


def remember_secrets_in(env: Mapping[str, str]) -> None:
    """Remember the secrets in a case's `env`, and any secret of the shell that its values contain."""
    if not env:
        return
    for value, name in secrets_in(env).items():
        remember_secret(name, value)
    for value, name in secrets_in(os.environ).items():
        if any(value in given for given in env.values()):
            remember_secret(name, value)


def secrets_in(env: Mapping[str, str]) -> dict[str, str]:
    """Find the secrets in some variables. Returns the name of each, by its value."""
    found = {}
    for name, value in env.items():
        for number, secret in enumerate(_secret_parts(name, value), start=1):
            found[secret] = name if number == 1 else f"{name}-{number}"  # each is put back by its name
    return found


@functools.lru_cache(maxsize=1024)
def _secret_parts(name: str, value: str) -> list[str]:
    """The value if it is a secret, and each part of it that would be one by itself."""
    parts = []
    if name.endswith("HEADERS") and not value.lstrip().startswith("{"):
        for line in value.splitlines():
            header, _, content = line.partition(":")
            if _SECRET_FIELD.search(header):
                parts += content.split()[-1:]
    elif name.endswith("HEADERS"):
        parts += _in_json(value)
    elif _URL_WITH_PASSWORD.match(value):
        parts += _in_address(value)
    elif names_a_secret(name):
        parts += [value.strip(), *_in_json(value), *_pieces(value), *_in_address(value), *_values(value)]
    elif name.startswith("EVAL_") or _ADDRESS.match(value):
        parts += _in_address(value)
    return [part for part in dict.fromkeys(parts) if len(part) >= SHORTEST_SECRET and part != "password"]


def _pieces(secret: str) -> list[str]:
    """The token after `Bearer`, each key of a list, and each line of a private key."""
    return _LONG_PIECE.findall(secret) if not secret.lstrip().startswith("{") else []


def _values(secret: str) -> list[str]:
    """The password of `user:password`, and the value of each cookie that is no plain word."""
    if _ADDRESS.match(secret):
        return []
    return list(filter(_LETTERS_AND_DIGITS.match, _NAMED_VALUE.findall(secret)))


def _in_json(text: str) -> Iterator[str]:
    for field, quoted in _JSON_FIELD.findall(text):
        if _SECRET_FIELD.search(field) and not _DESCRIBES.search(field):
            content = quoted.replace("\\n", "\n")
            yield content
            yield from _pieces(content)


def _in_address(text: str) -> Iterator[str]:
    """The credentials in a URL or a connection string."""
    found = [*_URL_WITH_PASSWORD.findall(text), *_URL_WITH_TOKEN.findall(text), *_PARAMETER.findall(text)]
    for secret in (*found, *_GO_ADDRESS.findall(text)):
        # As in postgres://postgres:postgres@localhost. To redact that word would garble what the judge reads.
        if text.count(secret) == 1 and secret.lower() != "password":
            yield secret
            yield unquote(secret)


@functools.cache
def names_a_secret(name: str) -> bool:
    """Whether the value of such a variable is kept out of all output."""
    if _NO_SECRET.search(name):
        return False
    # People name their own variables more freely than providers do.
    return environment.is_secret(name) or (name.startswith("EVAL_") and bool(_SECRET_WORD.search(name)))
