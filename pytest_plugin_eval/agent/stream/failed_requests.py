"""Finds the requests of a run's hooks that the network, a server or this machine's credentials let down."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from pytest_plugin_eval.agent.confinement.hook_requests import Record
from pytest_plugin_eval.plugin.declared_hooks import CommandHook

# Any other status answers what the hook asked, and its users would get the same.
_REFUSALS = (401, 403, 407, 408, 429)
_NOT_IMPLEMENTED = (501, 505)
_WAY_OUT = "run it where that succeeds"
_LOCAL = re.compile(r"(.*\.)?localhost|(::ffff:)?127\.[\d.]+|::1?|0\.0\.0\.0")
_HOOK_POSTS = re.compile(
    r"^\S+ \[DEBUG\] Hooks: HTTP hook POST to (\S+)( \(via sandbox proxy)?", re.MULTILINE
)
_HOOK_ANSWERS = re.compile(r"^\S+ \[DEBUG\] Hooks: HTTP hook response status (\d+)", re.MULTILINE)


class Hindrance(NamedTuple):
    """Something outside the plugin that may have kept a hook from its work."""

    name: str  # of the host or program
    how: str
    way_out: str
    hook: CommandHook | None = None  # if it is known which


def own_servers(records: Iterable[Record]) -> set[str]:
    """The addresses at which hooks have listened. Such a server is part of the plugin."""
    return {address_of(record.url) for record in records if record.outcome == "serves"}


def of_commands(records: Sequence[Record], own: Collection[str]) -> Iterator[Hindrance]:
    """A request that was tried again counts by its last try. `own` are the plugin's servers."""
    last_tries = {record[:3]: index for index, record in enumerate(records)}
    last_answers = {}
    for index, record in enumerate(records):
        if record.outcome.isdecimal():
            last_answers[address_of(record.url)] = index
    for index in last_tries.values():
        record = records[index]
        address = address_of(record.url)
        name = address or record.caller
        was_starting = address.startswith("localhost") and last_answers.get(address, -1) > index
        if address in own:
            continue
        if record.outcome in ("begun", "failed") and not was_starting:
            how = f"a hook's request to {address} failed" if address else f"a hook's call of {name} failed"
            yield Hindrance(name, how, _WAY_OUT)
        elif record.outcome == "unseen":
            yield Hindrance(name, f"what {name} answered a hook was not seen", "call `curl` without `-D`")
        elif record.outcome.isdecimal() and _is_not_the_hooks_doing(int(record.outcome)):
            yield Hindrance(name, f"{name} answered a hook with {record.outcome}", _WAY_OUT)


def in_other_protocols(records: Sequence[Record], own: Collection[str]) -> Iterator[Hindrance]:
    """The connections of processes that made no HTTP/1 request, which is all that the watchers read."""
    speaking_http = {record.process for record in records if record.url.startswith(("//", "http"))}
    for record in records:
        address = address_of(record.url)
        is_connected = record.url.startswith("tcp:") and record.outcome == "done"
        if is_connected and record.process not in speaking_http and address not in own:
            how = f"a hook called {address} in a protocol other than HTTP/1, so its answer was not seen"
            yield Hindrance(address, how, "have it make its requests with `curl`")


def of_http_hooks(log: str) -> Iterator[Hindrance]:
    """Only the debug log has every hook of type `http`. It does not say which request an answer is for."""
    posts = _HOOK_POSTS.findall(log)
    statuses = list(map(int, _HOOK_ANSWERS.findall(log)))
    refusals = list(filter(_is_not_the_hooks_doing, statuses))
    if not refusals and len(statuses) >= len(posts):
        return
    for url, through_sandbox in dict.fromkeys(posts):
        address = address_of(url)
        status = next((each for each in refusals if f"HTTP {each} from {url}" in log), None)
        if status == 403 and through_sandbox:
            way_out = f"grant WebFetch(domain:{urlsplit(url).hostname}), which it needs when Bash is granted"
            yield Hindrance(address, f"the sandbox may have kept an `http` hook from {address}", way_out)
        elif status:
            yield Hindrance(address, f"{address} answered an `http` hook with {status}", _WAY_OUT)
    was_placed = any(f"HTTP {each} from " in log for each in refusals)
    if len(statuses) < len(posts) or not was_placed:
        for address in dict.fromkeys(address_of(url) for url, _ in posts):
            how = f"a request of an `http` hook failed, perhaps to {address}"
            yield Hindrance(address, how, _WAY_OUT)


def address_of(url: str) -> str:
    """The host, or `localhost` and the port. The rest of a URL may hold a secret."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return ""
    if not _LOCAL.fullmatch(host):
        return host
    return f"localhost:{port}" if port else "localhost"


def _is_not_the_hooks_doing(status: int) -> bool:
    return status in _REFUSALS or (status >= 500 and status not in _NOT_IMPLEMENTED)
