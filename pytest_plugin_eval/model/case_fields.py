"""How a field of a case is declared. The declarations themselves are the attributes of `Case`.

To add a field, add one attribute there::

    locale: str | None = field(default=None, metadata=written(rules.ARGUMENT, Block.PYTEST))

It is then read from frontmatter, `case.yaml`, `defaults.yaml` and Python, and a case that sets it has
other hashes.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_plugin_eval.model.case_rules import ValueRule

_KEY = "declaration"


class Block(enum.Enum):
    """Where a field stands in `case.yaml`."""

    TOP_LEVEL = ""
    EXECUTION = "execution"
    CONTEXT = "context"
    PYTEST = "pytest"  # our own fields, since `claude plugin eval` passes over this block


class Hashed(enum.Enum):
    """How a field gets into one of the hashes that tell whether stored work still holds."""

    NEVER = enum.auto()
    # By itself, while it differs from its default. So declaring a field changes no stored hash.
    WHEN_SET = enum.auto()
    # By code that names it, at its default too. For the fields that the first stored format hashed.
    BY_NAME = enum.auto()


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """All that is declared of a field, besides its name and default. Python takes every field."""

    rule: ValueRule
    block: Block
    in_frontmatter: bool = True
    fingerprint: Hashed = Hashed.WHEN_SET  # of a run: whether a stored run can stand for a new one
    content_hash: Hashed = Hashed.WHEN_SET  # of a case: whether two results measured the same thing
    needs_plugin: bool = False  # it cannot change a run that loads no plugin
    is_note: bool = False  # no score depends on it, so putting it in the wrong place is only a warning
    is_ignored: bool = False  # only `claude plugin eval` acts on it, so setting it is a warning


@dataclass(frozen=True, kw_only=True)
class CaseField:
    """A field that users write, and where `Case` keeps its value."""

    name: str
    declaration: Declaration
    default: object  # `dataclasses.MISSING` if it has none
    group: str | None = None  # the attribute of `Case` that holds it, as `gates` holds `threshold`

    def value_in(self, case: object) -> Any:
        if self.group:
            return getattr(getattr(case, self.group), self.name)
        return getattr(case, self.name)


def written(rule: ValueRule, block: Block, **options: Any) -> Mapping[str, Declaration]:
    """The metadata that makes an attribute a field that users write. `options` are `Declaration`'s."""
    return {_KEY: Declaration(rule=rule, block=block, **options)}


def fields_of(holder: type, group: str | None = None) -> Mapping[str, CaseField]:
    """The written fields of a dataclass and of the groups in it, by name, in the order of declaration."""
    found: dict[str, CaseField] = {}
    for attribute in dataclasses.fields(holder):
        default = attribute.default
        if attribute.default_factory is not dataclasses.MISSING:
            default = attribute.default_factory()
        if _KEY in attribute.metadata:
            found[attribute.name] = CaseField(
                name=attribute.name, declaration=attribute.metadata[_KEY], default=default, group=group
            )
        elif dataclasses.is_dataclass(default):
            found.update(fields_of(type(default), attribute.name))
    return found
