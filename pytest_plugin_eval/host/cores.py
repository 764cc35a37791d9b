"""How many processors this process may use."""

from __future__ import annotations

import os
import sys


def usable_cores() -> int:
    """Fewer than the machine has under `taskset`, or in a container that is tied to some."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def is_overloaded() -> bool:
    """Whether, over the last minute, a process got less than half of the processor time that it wanted."""
    return os.getloadavg()[0] > 2 * usable_cores()
