"""Where a run's stand-ins are, and which of those places Bash may read or write."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.host.run_folder import RunFolder


@dataclass(frozen=True, kw_only=True)
class Places:
    """The files through which one kind of caller reaches the stand-ins.

    Hooks run outside the sandbox, so they get places of their own, which Bash can neither see nor change.
    """

    root: Path
    for_hooks: bool

    @classmethod
    def of(cls, folder: RunFolder, *, for_hooks: bool) -> Places:
        name = "programs-of-hooks" if for_hooks else "programs"
        return cls(root=folder.root / name, for_hooks=for_hooks)

    @property
    def bin(self) -> Path:
        """What goes on PATH."""
        return self.root / "bin"

    @property
    def executables(self) -> Path:
        """Copies of the suite's executables, each in a folder of its name."""
        return self.root / "executables"

    @property
    def requests(self) -> Path:
        """The named pipe on which a stand-in announces a call."""
        return self.root / "requests"

    @property
    def answers(self) -> Path:
        """The listed answers that have been given so far."""
        return self.root / "answers"

    @property
    def calls(self) -> Path:
        """Where a stand-in keeps its arguments and output while it runs."""
        return self.root.with_name(f"{self.root.name}-calls")

    @property
    def writable(self) -> list[Path]:
        """What a stand-in must be allowed to write. On Linux, a pipe on a read-only mount takes writes."""
        if sys.platform == "linux":
            return [self.calls]
        return [self.calls, self.requests]
