"""`aggregate-result.json` as types. The terminal, the reports and `compare` all read this."""

from __future__ import annotations

import json
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer
from pydantic.alias_generators import to_camel

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, PartialReason

CaseStatus = Literal["passed", "failed", "error", "skipped", "not_run"]
SuiteStatus = Literal["passed", "failed", "partial", "skipped"]
GateKind = Literal["pass_rate", "test", "regression"]
Effect = Literal["helps", "hurts", "inconclusive"]
InDoubt = Literal["baseline", "delta"]  # the baseline's score, or only whether the arms had the same chance


class Part(BaseModel):
    """A part of the document. Its fields are camelCase in JSON, and None is left out unless `nullable`.

    The document is output only. `engine.build_result` makes it from the ledger's records.
    """

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, defer_build=True)
    nullable: ClassVar[tuple[str, ...]] = ()

    @model_serializer(mode="wrap")
    def _leave_out_unset(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {
            key: value for key, value in handler(self).items() if value is not None or key in self.nullable
        }

    def to_json(self, indent: int | None = None) -> str:
        # pydantic's own JSON writer and reader refuse lone surrogates, which a model can produce.
        return json.dumps(self.model_dump(by_alias=True), indent=indent, allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls.model_validate(json.loads(text))


class TokenCounts(Part):
    """Tokens, by how they are priced."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class CallsSeen(Part):
    """What is known of a grader that saw a run's calls, when no judge said whether it needs the plugin."""

    work_hash: str  # equal for runs that differ only in the use of the plugin's parts
    used_plugin: bool
    unanswered: bool  # its judge left out that answer
    suspect: bool  # and there is cause to think that it would have been YES


class GraderResult(Part):
    """One grader's verdict on one run."""

    name: str
    passed: bool
    weight: float
    explanation: str
    score: float | None = None  # partial credit: set only when it is above 0 and below 1
    with_only: bool = False
    scored: bool = True
    judge_votes: list[bool] | None = None
    judge_ratings: list[list[int]] | None = None  # for each call of `llm_score`
    judge_answers: list[str] | None = None  # as given, invalid ones too
    evidence: str | None = None  # what an `llm` grader's judge was shown
    evidence_cut: bool | None = None
    needs_plugin: bool | None = None  # it looked for a part of the plugin; False is the judge's denial
    reads_arm: bool | None = None  # it did so in code that also looked at the run's arm
    one_sided: bool | None = None  # it forbids a part of the plugin, or asks nothing of the baseline
    work_score: float | None = None  # its score without the statements that looked for the plugin
    calls_seen: CallsSeen | None = None
    missing_grant: str | None = None  # the way out, if a tool that the run lacked may have decided it
    doubted: bool | None = None  # its verdict was dropped, since the run's set-up may have decided it
    rests_on_plugin_text: bool | None = None  # a skill's or hook's text decided its verdict
    rests_on_failed_calls: bool | None = None  # it passed by counting a skill or agent that did not start
    error: Literal["broken", "outage", "skipped"] | None = None  # no verdict: `passed` means nothing
    previously_passed: bool | None = None  # set when grading a stored run again changed the verdict
    previous_score: float | None = None  # the same, when either verdict was partial credit

    @property
    def credit(self) -> float:
        """The share of its weight that the grader gives the run."""
        if self.score is None:
            return float(self.passed)
        return self.score


class ExampleResult(Part):
    """A grader's verdict on a reply of `examples.yaml`."""

    nullable = ("agreed",)

    id: str  # pytest's node id
    case: str
    expected: Literal["pass", "fail"]
    reply: str
    agreed: bool | None = None  # None: the grader gave no verdict
    grader: GraderResult


class Abort(Part):
    """The call at which a mock ended a run."""

    server: str
    tool: str
    reason: str


class ReplyResult(Part):
    """Something that the user said after the prompt."""

    text: str
    source: Literal["set", "played"]
    number: int | None = None  # of a set reply: its place in `replies`, from 1
    question: str | None = None  # set when it answers AskUserQuestion, and so starts no exchange


class RunResult(Part):
    """One run of a case in one arm."""

    nullable = ("score", "error")

    score: float | None = None  # None: not measured
    passed: bool = False
    turns: int = 0
    cost_usd: float = 0  # spent in this invocation: agent, judge and agent mocks
    judge_cost_usd: float = 0
    duration_seconds: float = 0
    started_at: str = ""
    error: str | None = None
    trace_path: str = ""
    skipped_paid_graders: bool = False
    aborted: Abort | None = None
    mocks: dict[str, Any] | None = None
    graders: list[GraderResult] = Field(default_factory=list)

    number: int = 0
    ending: Ending = Ending.FINISHED
    evidence_dir: str | None = None  # relative to the result's folder; `Run.load` opens it
    model: str | None = None
    tokens: TokenCounts | None = None
    cost_unknown: bool | None = None  # some call had no known price, so `cost_usd` is a floor
    reused_from: str | None = None  # when the stored run that stands in was made
    original_cost_usd: float | None = None  # what that run cost then
    redacted: bool | None = None
    skills: list[str] = Field(default_factory=list)  # chosen with the Skill tool, in order
    invoked: list[str] | None = None  # the same with the agents among them, if any was called
    replies: list[ReplyResult] | None = None  # in a conversation, in order
    warnings: list[str] | None = None
    output: dict[str, str] | None = None  # what graders and fixtures printed, by pytest's section title
    values: dict[str, Any] | None = None  # what graders kept with `run.record`
    # The agent's own, without the judge's, in the session that made the run. Reuse does not change them.
    agent_cost_usd: float | None = None  # None when its model has no known price
    agent_tokens: TokenCounts | None = None


class GraderDefinition(Part):
    """A grader as its case defines it."""

    name: str
    type: str  # the six, or "python", "expectation", "route"
    weight: float = 1
    grader_markdown: str | None = None
    config: dict[str, Any] = Field(default_factory=dict)


class CaseAggregates(Part):
    """A case's figures over its runs. One that could not be measured is None."""

    nullable = ("score", "passRate")

    score: float | None = None
    pass_rate: float | None = None
    score_without: float | None = None
    pass_rate_without: float | None = None
    delta: float | None = None
    delta_interval: tuple[float, float] | None = None
    score_against: float | None = None
    delta_against: float | None = None
    delta_against_interval: tuple[float, float] | None = None
    effect: Effect | None = None  # of whichever Δ the case has
    fired_rate: float | None = None  # measured with-arm runs that chose a skill of the plugin
    # What a mean run with the plugin uses beyond one of the baseline: the agent's own, reused or not.
    delta_cost_usd: float | None = None
    delta_tokens: float | None = None
    delta_seconds: float | None = None


class Route(Part):
    """Where a routing prompt must go. Skills are `plugin:name`; None is no skill of the plugin."""

    nullable = ("skill",)

    skill: str | None = None
    fires: bool = True  # False: it may go anywhere but to `skill`
    chosen: list[str | None] = Field(default_factory=list)  # one entry for each measured run


class CaseResult(Part):
    """A case, its runs by arm, and how it came out."""

    name: str
    dir: str
    source: str
    prompt_markdown: str = ""
    model: str | None = None
    agent: str | None = None  # the plugin's agent that ran as the main agent
    runs_per_case: int = 0
    timeout_seconds: int = 0
    max_turns: int = 0
    graders: list[GraderDefinition] = Field(default_factory=list)
    arms: dict[Arm, list[RunResult]] = Field(default_factory=dict)
    advisories: list[str] | None = None
    aggregates: CaseAggregates = Field(default_factory=CaseAggregates)

    id: str = ""  # pytest's node id
    status: CaseStatus = "not_run"
    reasons: list[str] = Field(default_factory=list)  # each gate that failed, or each cause of an error
    expected_to_fail: bool | None = None  # xfail
    tags: list[str] = Field(default_factory=list)
    plugins: list[str] = Field(default_factory=list)
    threshold: float = 1
    content_hash: str | None = None  # of the prompt, limits, context and graders
    python_hash: str | None = None  # the same, with the helpers and data that Python graders reach
    data_hash: str | None = None  # of a row's files, the conftests' hooks, and the files that scripts name
    route: Route | None = None
    outside_delta: list[str] | None = None  # scored graders that the baseline cannot pass, or cannot fail
    partly_in_delta: list[str] | None = None  # graders of which Δ counts the `work_score`
    no_delta_because: str | None = None
    in_doubt: InDoubt | None = None  # set if that is why it has no Δ
    effort: str | None = None  # that its runs were made at
    combination: str | None = None  # the label of its model and effort, if the session had several
    set_id: str | None = None  # the id of the `pass_rate` gate that counts this case


class SetRate(Part):
    """How many of a set's cases passed. A case without a verdict is neither a hit nor a miss."""

    nullable = ("rate",)

    wanted: float  # the set's `pass_rate`
    rate: float | None = None  # passed / (passed + missed)
    interval: tuple[float, float] | None = None
    passed: int = 0
    missed: int = 0
    skipped: int = 0
    unmeasured: int = 0


class GateResult(Part):
    """A test of many cases: a set's `pass_rate`, or a test that uses `eval_results`."""

    id: str  # pytest's node id
    name: str
    kind: GateKind
    status: CaseStatus = "not_run"
    reasons: list[str] = Field(default_factory=list)
    expected_to_fail: bool | None = None  # xfail
    pass_rate: SetRate | None = None  # of a set


class PluginInfo(Part):
    """A plugin under test, as it was when the session started."""

    name: str
    version: str | None = None
    path: str
    problem: str | None = None
    commit: str | None = None
    content_hash: str | None = None


class SuiteInfo(Part):
    """What the session tested, and with which settings."""

    root: str
    ablation: str
    model_override: str | None = None
    judge_model: str | None = None
    plugin_id: str | None = None
    case_filter: str | None = None
    tag_filters: list[str] | None = None
    threshold: float = 1
    concurrency: int = 1
    plugins: list[PluginInfo] = Field(default_factory=list)

    against: str | None = None
    max_cost_usd: float | None = None
    grants: str | None = None  # the rules of `--eval-allow-tools` and `--eval-disallow-tools`
    resolved_models: list[str] = Field(default_factory=list)
    resolved_judge_model: str | None = None
    plugins_without_suite: list[str] | None = None  # their folders, under `--eval-all`


class SuiteAggregates(Part):
    """The figures over all cases. Each case weighs the same."""

    nullable = ("overallScore", "overallPassRate")

    cases_total: int = 0
    cases_passed: int = 0
    overall_score: float | None = None
    overall_pass_rate: float | None = None
    mean_delta: float | None = None
    mean_delta_interval: tuple[float, float] | None = None
    mean_delta_against: float | None = None
    mean_delta_against_interval: tuple[float, float] | None = None
    effect: Effect | None = None
    delta_cost_usd: float | None = None
    delta_tokens: float | None = None
    delta_seconds: float | None = None


class CombinationResult(Part):
    """The cases of one model and effort, in a session that ran several."""

    label: str  # as in the suffix of their names
    model: str | None = None
    effort: str | None = None
    aggregates: SuiteAggregates
    # The agent's own in a mean run with the plugin, reused or not.
    run_cost_usd: float | None = None
    run_tokens: float | None = None
    run_seconds: float | None = None


class LoadProblem(Part):
    """An error that kept a case from running."""

    case: str
    file: str
    line: int | None = None
    message: str


class Result(Part):
    """One invocation. A document that the reference wrote loads too, with our fields at their defaults."""

    schema_version: int = 1
    claude_version: str = ""
    started_at: str
    duration_seconds: float = 0
    cost_usd: float = 0
    partial: bool = False
    partial_reason: PartialReason | None = None
    suite: SuiteInfo
    cases: list[CaseResult]
    aggregates: SuiteAggregates = Field(default_factory=SuiteAggregates)

    status: SuiteStatus | None = None
    other_failures: list[str] | None = None  # what failed the session besides its cases
    partial_detail: str | None = None
    scripted: bool = False
    regraded: bool | None = None
    cost_unknown: bool | None = None
    tokens: TokenCounts | None = None
    load_errors: list[LoadProblem] = Field(default_factory=list)
    coverage: dict[str, dict[str, int]] | None = None  # the runs that used each part, by kind and name
    coverage_unknown: list[str] | None = None  # hooks of which the runs cannot tell whether they ran
    combinations: list[CombinationResult] | None = None
    gates: list[GateResult] = Field(default_factory=list)
    grader_examples: list[ExampleResult] | None = None
