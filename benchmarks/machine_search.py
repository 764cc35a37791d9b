"""Times the search for changes to the machine: python benchmarks/machine_search.py [HIDDEN_FOLDER ...]"""

import math
import sys
import time
from pathlib import Path

from pytest_plugin_eval.agent.inputs import machine_changes


def main(hidden):
    count = sum(1 for _ in machine_changes.change_times(["/"], hidden, with_logs=True))
    for times in (1, 10):
        started = time.process_time()
        change = machine_changes.latest_change(["/"] * times, hidden, enough=math.inf, with_logs=True)
        print(f"{count * times:,} files: {time.process_time() - started:.2f} s of CPU; {change.what}")


if __name__ == "__main__":
    main({str(Path.home()), "/home", "/tmp", "/var/tmp", *sys.argv[1:]})
