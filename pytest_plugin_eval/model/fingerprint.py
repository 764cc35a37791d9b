"""A fingerprint is a hash for each kind of input to a run. These are the kinds that reuse treats apart."""

from __future__ import annotations

import json
from collections.abc import Mapping

from pytest_plugin_eval.model.files import digest

# Inputs that `fingerprint` does not make. Stored fingerprints are compared whole, so an input that is added
# later must be left out while it has its default, or older runs could no longer be graded.
REQUEST = "first request"
DAY = "date"
PROGRAMS = "programs on PATH"
GRANTED_FOLDERS = "granted folders"
BESIDE = "files beside the plugin"
RECIPE = "workspace's set-up"
USERS_MODEL = "played user's model"

OWN_VALUES = "EVAL_* values"
MAY_HOLD_SECRETS = frozenset({OWN_VALUES, "plugin options"})
# No input, but those two without their secrets. It shows that only a secret has changed.
PUBLIC_VALUES = "values but secrets"


# Grading again needs the same case and plugin, but not the same machine, account or judge.
OF_THE_MACHINE = frozenset(
    {"endpoint", "Claude Code version", "environment", "set-up", REQUEST, GRANTED_FOLDERS}
)
OF_THE_JUDGE = frozenset({"agent mocks' model", USERS_MODEL})


def hash_of(value: object) -> str:
    """A short hash of any JSON-like value."""
    return digest(json.dumps(value, sort_keys=True, default=str).encode())[:24]


def hashes_of(inputs: Mapping[str, object]) -> dict[str, str]:
    """Make a fingerprint from inputs, by their names."""
    return {name: hash_of(value) for name, value in inputs.items()}
