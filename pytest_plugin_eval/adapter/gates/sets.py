"""Finds the sets among the selected cases, and makes the test that holds each against its `pass_rate`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.adapter.gates.census import KnownCase
from pytest_plugin_eval.engine.controller import SetOutcome
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.model.case import Case

FIELD = "pass_rate"
# Where a set's cases get their rate: a `defaults.yaml`, or the function with this node id.
Place = Path | str


class SetGate(pytest.Item):
    """The test of a set. `outcome` is set once its cases have ended, before pytest runs it."""

    outcome: SetOutcome

    def setup(self) -> None:
        status = self.outcome.gate.status
        if status == "skipped":
            pytest.skip(self.outcome.explanation)
        if status not in ("passed", "failed"):
            pytest.fail(self.outcome.explanation, pytrace=False)  # in set-up, so that it is an ERROR

    def runtest(self) -> None:
        if self.outcome.gate.status == "failed":
            pytest.fail(self.outcome.explanation, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class DefaultsFile(pytest.File):
    """The parent of the gates that a `defaults.yaml` makes. They are added after selection."""

    def collect(self) -> Iterator[pytest.Item]:
        yield from ()


@dataclass(kw_only=True)
class CaseSet:
    """The selected cases that get their rate from one place, for one model and effort."""

    name: str
    place: Place
    combination: str | None
    rate: float
    gate: SetGate
    cases: list[KnownCase] = field(default_factory=list)

    def may_hold(self, known: KnownCase) -> bool:
        """Whether the case stands where it would get this set's rate, unless it has a nearer one."""
        if not known.is_in(self.combination):
            return False
        if isinstance(self.place, Path):
            return known.path.is_relative_to(self.place.parent)
        return known.function_id == self.place

    def holds(self, known: KnownCase) -> bool:
        """Whether the case is one of this set. One that cannot be loaded may be, so it counts."""
        if known.is_skipped or not self.may_hold(known):
            return False
        case = loaded(known)
        return case is None or _place_of(known, case) == self.place


def loaded(known: KnownCase) -> Case | None:
    """The case, or None if it cannot be loaded."""
    if known.load is None:
        return None
    try:
        return known.load()
    except LoadError:
        return None


def find_sets(cases: Iterable[tuple[pytest.Item, KnownCase, Case | None]]) -> list[CaseSet]:
    """Sort cases into sets. One that did not load joins the nearest, whose gate then has no verdict."""
    sets: dict[tuple[Place, str | None], CaseSet] = {}
    broken = []
    for item, known, case in cases:
        if case is None:
            broken.append(known)
        elif case.gates.pass_rate is not None:
            key = (_place_of(known, case), known.combination)
            if key not in sets:
                sets[key] = _new_set(item, known, case)
            sets[key].cases.append(known)
    nearest_first = sorted(sets.values(), key=_distance)
    for known in broken:
        for each in nearest_first:
            if each.may_hold(known):
                each.cases.append(known)
                break
    return list(sets.values())


def with_set_gates(items: Sequence[pytest.Item], sets: Iterable[CaseSet]) -> list[pytest.Item]:
    """The items, with each set's gate right after the last of its cases."""
    positions = {item.nodeid: position for position, item in enumerate(items)}
    gates_after: dict[int, list[SetGate]] = {}
    for each in sets:
        last = max(positions[known.id] for known in each.cases)
        gates_after.setdefault(last, []).append(each.gate)
    placed: list[pytest.Item] = []
    for position, item in enumerate(items):
        placed += [item, *gates_after.get(position, ())]
    return placed


def _place_of(known: KnownCase, case: Case) -> Place:
    if case.gates.pass_rate is None:
        return ""
    return case.inherited.get(FIELD) or known.function_id


def _distance(case_set: CaseSet) -> tuple[bool, int]:
    """A key that sorts functions first, and then folders from the innermost."""
    if isinstance(case_set.place, Path):
        return True, -len(case_set.place.parts)
    return False, 0


def _new_set(item: pytest.Item, known: KnownCase, case: Case) -> CaseSet:
    assert case.gates.pass_rate is not None
    place = _place_of(known, case)
    suffix = f"[{known.combination}]" if known.combination else ""
    if isinstance(place, Path):
        name = place.parent.relative_to(known.suite.eval_dir).as_posix()
        if name == ".":
            name = place.parent.name
        file = DefaultsFile.from_parent(_folder_above(item, place), path=place)
        gate = SetGate.from_parent(file, name=f"{FIELD}{suffix}")
    else:
        assert isinstance(item, pytest.Function)
        assert item.parent is not None
        name = known.function
        gate = SetGate.from_parent(item.parent, name=f"{name}[{FIELD}]{suffix}")
        for mark in getattr(item.function, "pytestmark", ()):
            if mark.name == "xfail":  # on the function, it is about the whole set
                gate.add_marker(pytest.mark.xfail(*mark.args, **mark.kwargs))
    protocol.match_stored_id(gate)
    return CaseSet(
        name=name + suffix, place=place, combination=known.combination, rate=case.gates.pass_rate, gate=gate
    )


def _folder_above(item: pytest.Item, file: Path) -> pytest.Collector:
    """The item's innermost collector that also holds this file."""
    for node in item.iter_parents():
        if isinstance(node, pytest.Directory) and file.is_relative_to(node.path):
            return node
    return item.session
