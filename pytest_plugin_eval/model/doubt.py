"""Something that the set-up may have done to a run, and that only some graders would see."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Doubt(NamedTuple):
    """It is found when the run ends, since it rests on files that are not stored with the run."""

    kind: Literal[
        "session_end",  # the subject says how such a hook did not finish
        "unfinished_file",  # a hook that was stopped as the session ended names a file of this base name
        "hook_hindered",  # the subject says what may have kept a hook from its work, and the way out
        "guard_hindered",  # likewise, for a hook that might have refused what the run did
        "unanswered_hook",  # the subject names the tool whose call a hook wanted the user to approve
        "unmet_need",  # the subject says what the plugin lacked, and the way out
        "git_setting",  # the subject says which hook did not see a setting that a command made
        "placeholders",  # the subject says where the sandbox's placeholders showed
        "refused_write",  # the sandbox reported a write to this protected path
        "hidden_write",  # by a script's text, it wrote to this protected path with its errors hidden
        "unwatched_script",  # this script of the plugin ran, and the sandbox may have left writes unreported
        "silenced_installer",  # this command hid its errors, in a sandbox that reports no writes
        "read_only",  # this file of a project was protected
        "ran_program",  # this program may have written anywhere
    ]
    subject: str
