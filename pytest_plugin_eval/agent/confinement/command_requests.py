"""Has the `curl`, Python and Node of a run's commands record the statuses that they get, as hooks do.

The sandbox's proxy cannot see a status, and `curl -s` shows none.
"""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

from pytest_plugin_eval.agent.confinement import hook_requests, hook_watch, python_start_up
from pytest_plugin_eval.agent.stream.failed_requests import address_of
from pytest_plugin_eval.host.run_folder import RunFolder

_LARGEST_RECORD_BYTES = 64 << 20


def prelude_lines(folder: RunFolder, path: str) -> list[str]:
    """Write the watchers, and return the lines that make a command use them."""
    records = _records_file(folder)
    records.parent.mkdir(exist_ok=True)
    watchers = folder.shell / "requests"
    python_start_up.install(watchers, "watch_hook", str(records.parent), "watch_requests")
    node_options = hook_watch.install_for_node(watchers / "watch.cjs", records.parent, in_sandbox=True)
    curl = shutil.which("curl", path=path)
    if curl:
        hook_requests.write_wrapper(watchers / "curl", curl, records, in_sandbox=True)
    first = shlex.quote(str(watchers))
    return [
        f'export PATH={first}:"$PATH" PYTHONPATH={first}${{PYTHONPATH:+:"$PYTHONPATH"}}',
        f"export NODE_OPTIONS={shlex.quote(node_options)}",
    ]


def last_statuses(folder: RunFolder) -> dict[str, int]:
    """The last status that a command got from each host."""
    file = _records_file(folder)
    if not file.is_file() or file.stat().st_size > _LARGEST_RECORD_BYTES:  # commands can write there
        return {}
    statuses = {}
    for record in hook_requests.records_in(file):
        if len(record.outcome) == 3 and record.outcome.isdecimal():
            statuses[address_of(record.url)] = int(record.outcome)
    return statuses


def _records_file(folder: RunFolder) -> Path:
    return folder.tmp / ".requests" / "requests"
