"""Reduces a request to what the model is shown, so that two requests can be compared.

Claude Code's requests differ from run to run in ways that say nothing of the experiment: the run's folder,
the date, ids and timings. Those are masked. Whatever else differs makes the digests differ.
"""

from __future__ import annotations

import calendar
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pytest_plugin_eval.model.files import digest
from pytest_plugin_eval.scripted.api import Request

UUID = re.compile(r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")
_DATE_TOLD = re.compile(r"(?<=[Tt]oday's date is )\d{4}-\d\d-\d\d")
_MASKS = (
    (_DATE_TOLD, "<date>"),
    (re.compile(rf"(?<=current month is )({'|'.join(calendar.month_name[1:])}) \d{{4}}"), "<month>"),
    (UUID, "<uuid>"),
    (re.compile(r"(?<=agentId: )\w+"), "<agent>"),
    (re.compile(r"(?<=duration_ms: )\d+"), "<duration>"),
    # The sandbox's list of paths names this machine's folders, and each output file of the session.
    (re.compile(r'^Filesystem: \{"read":.*$', re.MULTILINE), "Filesystem: <paths>"),
)
_BILLING_BLOCK = "x-anthropic-billing-header:"
_TRANSPORT_HEADER = re.compile(
    r"accept.*|connection|content-.*|host|user-agent|traceparent|x-stainless-.*|.*-id", re.IGNORECASE
)
_CREDENTIAL_HEADER = re.compile(r".*(authorization|api-?key|token|secret|cookie)", re.IGNORECASE)


def masked_request(request: Request, run_folder: Path) -> dict[str, Any]:
    """The body and the headers that could change an answer, without what differs for no reason."""
    folder_names = _names_of(run_folder)

    def mask(text: str) -> str:
        for name in folder_names:
            text = text.replace(name, "<run>")
        for pattern, placeholder in _MASKS:
            text = pattern.sub(placeholder, text)
        return text

    return masked_with(request, mask)


def masked_with(request: Request, mask: Callable[[str], str]) -> dict[str, Any]:
    """As `masked_request`, with the caller's own `mask` for each text."""
    body = {name: value for name, value in request.body.items() if name != "metadata"}
    headers = {}
    for name, value in request.headers.items():
        if not _TRANSPORT_HEADER.fullmatch(name) and not is_credential_header(name):
            headers[name] = value
    return {"body": _masked(body, mask), "headers": headers}


def request_digest(request: Request, run_folder: Path) -> str:
    """Hash a request. Two that show the model the same, the date aside, get the same hash."""
    return digest(json.dumps(masked_request(request, run_folder), sort_keys=True).encode())[:24]


def date_told(request: Request) -> str | None:
    """The date that Claude Code gave the model as today's."""
    found = _DATE_TOLD.search(request.text)
    if found is None:
        return None
    return found[0]


def is_credential_header(name: str) -> bool:
    return bool(_CREDENTIAL_HEADER.fullmatch(name.strip()))


def _names_of(folder: Path) -> list[str]:
    """Each way in which Claude Code spells a folder, longest first. One has dashes for all punctuation."""
    paths = {str(folder), str(folder.resolve())}
    dashed = {re.sub(r"[^A-Za-z0-9]", "-", path) for path in paths}
    return sorted(paths | dashed, key=len, reverse=True)


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, list):
        kept = [_masked(part, mask) for part in value if not _is_billing_block(part)]
        return _with_results_in_order(kept)
    if isinstance(value, Mapping):
        return {key: _masked(part, mask) for key, part in value.items() if key != "cache_control"}
    return value


def _is_billing_block(part: object) -> bool:
    return isinstance(part, Mapping) and str(part.get("text", "")).startswith(_BILLING_BLOCK)


def _with_results_in_order(parts: list[Any]) -> list[Any]:
    """Sort tool results by their ids. Those of parallel calls come in the order in which the calls ended."""
    results = {}  # by place
    for place, part in enumerate(parts):
        if isinstance(part, dict) and "tool_use_id" in part:
            results[place] = part
    in_order = sorted(results.values(), key=lambda result: str(result["tool_use_id"]))
    for place, result in zip(results, in_order, strict=True):
        parts[place] = result
    return parts
