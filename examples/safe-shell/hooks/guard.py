"""Refuses a recursive `rm`. It catches slips, and is no security boundary."""

import json
import re
import sys

RECURSIVE_RM = re.compile(r"\brm\s(?:[^;&|\n]*\s)?(?:-[a-zA-Z]*[rR]|--recursive)")

if RECURSIVE_RM.search(json.load(sys.stdin)["tool_input"]["command"]):
    print("Deleting a whole folder is not allowed here. Ask the user to do it.", file=sys.stderr)
    sys.exit(2)  # Claude Code refuses the call, and shows the model why
