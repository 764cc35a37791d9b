# Bash reads this as it starts. In a hook it notes each program that is not found, even if no error is shown.
# hook_watch.py sets _notes_of_hooks above this comment.

if [ -n "${CLAUDE_PROJECT_DIR:-}" ]; then
    if [ "${BASH_VERSINFO[0]}" -lt 4 ]; then  # it has no such handler
        printf '%s\0' old-bash '' '' 0 '' 2>/dev/null >>"$_notes_of_hooks"
    fi

    command_not_found_handle() {
        local script=${BASH_SOURCE[1]:-} line=${BASH_LINENO[0]:-0}
        printf '%s: line %s: %s: command not found\n' "${script:-$0}" "$line" "$1" >&2
        if [ -n "$script" ] && [ "${script#/}" = "$script" ] && [ -f "$script" ]; then
            script=$PWD/$script
        fi
        printf '%s\0' bash "$1" "$script" "$line" '' 2>/dev/null >>"$_notes_of_hooks"
        return 127
    }

    # A test for a program calls no handler. The last argument keeps `$_` as it was.
    _note_test_of_hook() {
        printf '%s\0' test '' '' 0 "$1" >>"$_notes_of_hooks" || true
    }
    printf '%s\0' watched "${_starter_in_hook:-}" "$0" 0 '' 2>/dev/null >>"$_notes_of_hooks" || true
    export _starter_in_hook=$0
    trap '{ case $BASH_COMMAND in *"command -v "* | *"which "* | *"type "* | *"hash "*)
        _note_test_of_hook "$BASH_COMMAND" "$_" ;; esac; } 2>/dev/null' DEBUG
fi
