"""What the ledger keeps. A record never changes; `build_result` makes the result document from records."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.results.coverage import PluginUse
from pytest_plugin_eval.results.document import (
    CaseResult,
    ExampleResult,
    GateResult,
    LoadProblem,
    PluginInfo,
    RunResult,
)
from pytest_plugin_eval.results.scoring import Bar


@dataclass(frozen=True, kw_only=True)
class Spending:
    """What some model calls cost."""

    usd: float = 0.0
    judge_usd: float = 0.0  # part of `usd`
    tokens: Tokens = field(default_factory=Tokens)
    unknown: bool = False  # a call had no known price, so `usd` is a floor

    def __add__(self, other: Spending) -> Spending:
        return Spending(
            usd=self.usd + other.usd,
            judge_usd=self.judge_usd + other.judge_usd,
            tokens=self.tokens + other.tokens,
            unknown=self.unknown or other.unknown,
        )


@dataclass(frozen=True, kw_only=True)
class Location:
    """Where a run's evidence is stored."""

    trace_path: str
    evidence_dir: str  # relative to the result's folder


@dataclass(frozen=True, kw_only=True)
class CaseRecord:
    """A case as it was planned. Under xdist the controller collects nothing, so a worker describes it."""

    description: CaseResult  # the document's fields that are known before any run
    bar: Bar = field(default_factory=Bar)
    arms: tuple[Arm, ...] = (Arm.WITH,)
    slots: tuple[Slot, ...] = ()  # every run that the case needs
    selected_slots: tuple[Slot, ...] = ()  # those that this session was asked to make
    own_skills: tuple[str, ...] = ()
    mocked: str = ""  # the MCP servers and what stands in for them
    inherited: Mapping[str, Path] = field(default_factory=dict)  # as `Case.inherited`
    load_errors: tuple[LoadProblem, ...] = ()

    @property
    def id(self) -> str:
        return self.description.id

    @property
    def name(self) -> str:
        return self.description.name


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """A run that has ended. The worker gives the first four fields, and the ledger adds the others."""

    slot: Slot
    description: RunResult = field(default_factory=RunResult)  # what happened, without score or cost
    failure: NotMeasuredError | None = None  # why the run has no score
    used: tuple[PluginUse, ...] = ()  # only of a run with the plugin that came to its end
    spending: Spending | None = None
    location: Location | None = None
    example: ExampleResult | None = None  # from the worker, if a grader's example stands in the run's place

    @property
    def ending(self) -> Ending:
        if self.failure:
            return self.failure.ending
        return self.description.ending


@dataclass(frozen=True, kw_only=True)
class SessionPlan:
    """What a session is going to run."""

    cases: tuple[CaseRecord, ...] = ()
    plugins: tuple[PluginInfo, ...] = ()
    claude_version: str = ""
    run_items: int = 0  # the pytest items that stand for runs, which no reporter sees
    gates: tuple[GateResult, ...] = ()  # with the fields that are known before any run
    notes: tuple[str, ...] = ()  # warnings about the selection


@dataclass(frozen=True, kw_only=True)
class SessionRecord:
    """All that a closed ledger knows."""

    plan: SessionPlan
    runs: Mapping[Slot, RunRecord]  # with those that tests made through the fixture
    spending: Spending = field(default_factory=Spending)
    stopped_by: NotMeasuredError | None = None
    judge_model: str | None = None

    @property
    def fixture_runs(self) -> list[RunRecord]:
        """The runs that belong to a test, not to a case."""
        case_ids = {case.id for case in self.plan.cases}
        return [run for run in self.runs.values() if run.slot.case not in case_ids]
