#!/bin/sh
# Takes a program's place on PATH, and asks the pytest process what to do. channel.py is the other end, and
# sets the _SI_ variables above this comment. The prefix keeps them apart from the caller's own variables.

# What is started from here finds the real programs.
_si_rest=$PATH: PATH=''
while [ -n "$_si_rest" ]; do
    _si_entry=${_si_rest%%:*} _si_rest=${_si_rest#*:}
    [ "$_si_entry" = "$_SI_BIN" ] || PATH=${PATH:+$PATH:}$_si_entry
done

# Claude Code shares its PATH with hooks, but sets CLAUDE_PROJECT_DIR only for them. A caller with neither
# variable is a hook that cleared its environment.
if [ -n "$_SI_ONLY_FOR_HOOKS" ] && [ -z "${CLAUDE_PROJECT_DIR:-}" ] && [ -n "${CLAUDE_CONFIG_DIR:-}" ]; then
    exec "$_SI_NAME" "$@"
fi

_si_call=$(mktemp "$_SI_CALLS/XXXXXXXX") || exit 126
trap 'rm -f "$_si_call" "$_si_call".*' EXIT
mkfifo "$_si_call.reply" || exit 126
exec 9<>"$_si_call.reply"

ask() {
    echo "$1 ${_si_call##*/}" >"$_SI_REQUESTS" || exit 126
}

printf '%s\0' "$_SI_NAME" "$@" >"$_si_call"
ask start
read -r _si_number _si_status _si_reads_stdin <&9

if [ "$_si_reads_stdin" = yes ]; then
    cat >"$_si_call.stdin"
    exec <"$_si_call.stdin"
    ask stdin
    read -r _si_done <&9
fi

_si_printed=$_SI_ANSWERS/$_si_number
if [ "$_si_status" = executable ]; then
    _si_printed=$_si_call
    "$_SI_EXECUTABLE" "$@" >"$_si_call.stdout" 2>"$_si_call.stderr" 9>&-
    _si_status=$?
    echo "$_si_status" >"$_si_call.status"
    ask end
    read -r _si_done <&9
fi
cat "$_si_printed.stdout"
cat "$_si_printed.stderr" >&2
exit "$_si_status"
