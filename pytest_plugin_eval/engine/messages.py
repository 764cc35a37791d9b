"""What a worker can tell the controller with `Controller.send`. None of these has an answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_plugin_eval.engine.records import RunRecord, SessionPlan
from pytest_plugin_eval.model.frame import Frame
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.plugin.resurvey import Remembered
from pytest_plugin_eval.plugin.survey import Listing
from pytest_plugin_eval.store.evidence import Record
from pytest_plugin_eval.store.grading_notes import GradingNotes
from pytest_plugin_eval.store.replay_notes import ReplayNotes
from pytest_plugin_eval.store.replayed_run import Effects
from pytest_plugin_eval.store.uses import CaseParts

if TYPE_CHECKING:
    from pytest_plugin_eval.mocks.recordings import Recording


# For the ledger and the budget.


@dataclass(frozen=True)
class OpenSession:
    """The session's cases, from the one worker for which `should_open` was true."""

    plan: SessionPlan
    surveys: Mapping[Path, Remembered]  # of the plugins, so that no other worker has to read them


@dataclass(frozen=True)
class AgentIsUp:
    """The Claude Code that followed `wait_for_turn` has started up, so another may."""


@dataclass(frozen=True)
class FirstAnswer:
    """A new run has begun to get its answer, which shows what today's runs are like."""

    slot: Slot
    fingerprint: Mapping[str, str]
    model: str  # empty if that tells nothing
    frame: Frame


@dataclass(frozen=True)
class Charge:
    """What an agent cost. `usd` is None when its model has no known price."""

    slot: Slot
    usd: float | None
    tokens: Tokens


@dataclass(frozen=True)
class KeepFolder:
    """A run's temporary folder was left in place, as --eval-keep-temp asks."""

    slot: Slot
    folder: str


@dataclass(frozen=True)
class FinishRun:
    """A claimed run has ended, with or without a measurement."""

    run: RunRecord
    answered_by: str = ""  # the model, if the agent's part went well
    unreachable: bool = False  # the API could not be reached at all
    frame: Frame = field(default_factory=dict)  # if the agent's part went well
    versions: Sequence[str] = ()  # of the plugin's source, at the run's start and end
    voters: Sequence[str] = ()  # the models whose stored votes were used


@dataclass(frozen=True)
class ShareFirstRequest:
    """The follow-up to a `first_request` that returned None. `inputs` is None if observing failed."""

    key: str
    inputs: dict[str, str] | None


# For the archive. A run is stored by the first three, in this order.


@dataclass(frozen=True)
class StoreContents:
    """Contents of a run's files, by hash."""

    contents: Mapping[str, bytes]


@dataclass(frozen=True)
class StoreTrace:
    """A piece of a run's trace. The piece at offset 0 starts the run's folder."""

    slot: Slot
    offset: int
    piece: bytes


@dataclass(frozen=True)
class StoreRecord:
    """A run's `run.json`, which completes it, and the mock answers that it recorded."""

    slot: Slot
    record: Record
    recordings: Sequence[Recording] = ()


@dataclass(frozen=True)
class RedactCopy:
    """What takes the place of a reused run's copy, because the release that stored it left a secret in."""

    slot: Slot
    record: Record
    trace: bytes


@dataclass(frozen=True)
class StoreGradingNotes:
    """Replaces the notes beside a stored run."""

    slot: Slot
    notes: GradingNotes


@dataclass(frozen=True)
class StoreListings:
    """The names of the files behind inputs, by the input's hash."""

    listings: Mapping[str, Listing]


@dataclass(frozen=True)
class PassOver:
    """The worker will not use the stored run that `find_stored` gave it."""

    slot: Slot
    reason: str


# For --eval-reuse unchanged.


@dataclass(frozen=True)
class Foresee:
    """Each case's plugin files and parts, for `likely_redone`. It comes before `OpenSession`."""

    cases: Mapping[str, tuple[Listing, CaseParts]]


@dataclass(frozen=True)
class FinishReplay:
    """The follow-up to a `ToReplay`: the replay's effects, or the way in which it differed."""

    slot: Slot
    outcome: Effects | str


@dataclass(frozen=True)
class StoreReplayNotes:
    """What it takes to replay a new run, which is stored already."""

    slot: Slot
    notes: ReplayNotes


Message = (
    OpenSession
    | AgentIsUp
    | FirstAnswer
    | RedactCopy
    | Charge
    | KeepFolder
    | FinishRun
    | ShareFirstRequest
    | StoreContents
    | StoreTrace
    | StoreRecord
    | StoreGradingNotes
    | StoreListings
    | PassOver
    | Foresee
    | FinishReplay
    | StoreReplayNotes
)
