from pytest_plugin_eval import Run, grader


@grader
def no_code_before_approval(run: Run) -> None:
    # Looking at the files also catches code that was written through Bash.
    first = run.exchanges[0]
    assert first.created_files + first.changed_files == []


@grader
def the_flag_is_added(run: Run) -> None:
    assert "--shout" in run.read_text("greet.py")
