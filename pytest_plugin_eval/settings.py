"""What the user chose for one invocation, as plain values."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

Effort = Literal["low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[str, ...] = get_args(Effort)


@dataclass(frozen=True, kw_only=True)
class Combination:
    """A model and an effort that the options chose. Where one is None, the case's own holds."""

    model: str | None = None
    effort: str | None = None
    label: str = ""  # what tells it from the session's other combinations, if there are any

    @property
    def suffix(self) -> str:
        """What follows a case's name, as in `[sonnet-low]`."""
        if self.label:
            return f"[{self.label}]"
        return ""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The value of every option, with its default. `adapter/options.py` declares how each is read.

    Each field is the option `--eval-<field>`, except `eval_dir` (`--eval-dir`).
    """

    plugin: str | None = None
    eval_dir: str | None = None
    all: bool = False
    claude: str | None = None
    scripted: bool = False
    trust_plugin: bool = False

    runs: int | None = None
    model: tuple[str, ...] = ()
    effort: tuple[Effort, ...] = ()
    judge_model: str | None = None
    ablation: Literal["with-without", "none"] | None = None
    against: str | None = None
    max_cost_usd: float | None = None
    reuse: Literal["none", "baseline", "unchanged", "all"] = "baseline"
    regrade: bool = False

    allow_tools: tuple[str, ...] = ()
    disallow_tools: tuple[str, ...] = ()
    scaffold: bool = False
    mocks: Literal["record", "off"] = "record"
    allow_real_servers: bool = False
    keep_temp: bool = False

    threshold: float = 1.0
    min_delta: float | None = None
    require_fired: bool = False
    fail_on_regression: bool = False

    output_dir: Path | None = None
    json: Path | Literal["-"] | None = None
    report: Path | None = None
    summary: Path | None = None

    @property
    def real_servers(self) -> bool:
        """Whether the plugin's own MCP servers may start."""
        return self.allow_real_servers or self.mocks == "off"

    @functools.cached_property
    def combinations(self) -> tuple[Combination, ...]:
        """Each model with each effort. There is always at least one."""
        found = []
        for model in self.model or (None,):
            for effort in self.effort or (None,):
                parts = []
                if model and len(self.model) > 1:
                    parts.append(model_label(model))
                if effort and len(self.effort) > 1:
                    parts.append(effort)
                found.append(Combination(model=model, effort=effort, label="-".join(parts)))
        return tuple(found)

    @property
    def only_model(self) -> str | None:
        """The model of all cases, if exactly one was chosen."""
        if len(self.model) == 1:
            return self.model[0]
        return None

    def without_suffix(self, node_id: str) -> str:
        """A case's id without the suffix that any session may have given it for these models and efforts."""
        models = list(map(model_label, self.model))
        labels = [*models, *self.effort]
        for model in models:
            labels += [f"{model}-{effort}" for effort in self.effort]
        for label in labels:
            if node_id.endswith(f"[{label}]"):
                return node_id.removesuffix(f"[{label}]")
        return node_id


def model_label(model: str) -> str:
    """The model's name in characters that `-k` and node ids can hold: `opus[1m]` becomes `opus_1m`."""
    return re.sub(r"::|[^\w.:/+-]", "_", model).strip("_")
