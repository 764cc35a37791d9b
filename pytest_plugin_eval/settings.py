"""What the user chose for one invocation, as plain values."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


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
    model: str | None = None
    judge_model: str | None = None
    ablation: Literal["with-without", "none"] | None = None
    against: str | None = None
    max_cost_usd: float | None = None
    reuse: Literal["none", "baseline", "all"] = "baseline"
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

    output_dir: Path | None = None
    json: Path | Literal["-"] | None = None
    report: Path | None = None
    summary: Path | None = None

    @property
    def real_servers(self) -> bool:
        """Whether the plugin's own MCP servers may start."""
        return self.allow_real_servers or self.mocks == "off"
