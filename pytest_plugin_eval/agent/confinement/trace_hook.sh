#!/bin/sh
# Claude Code gives this each command of a hook, of Bash and of an MCP server. Only some hooks are traced.
# hook_tracing.py fills in the words between at signs.

unset CLAUDE_CODE_SHELL_PREFIX
if [ -z "${CLAUDE_PROJECT_DIR:-}" ]; then # a command of Bash, written for the user's shell
    case $1 in *shell-snapshots/snapshot-zsh-*) exec zsh -c "$1" ;; esac
    exec bash -c "$1"
fi

case $1 in
    @PATTERNS@) ;;
    *) exec /bin/sh -c "$1" ;;
esac

# strace lives as long as any daemon that the hook starts. If it held the hook's stderr, Claude Code would
# wait for it. So the hook gets its stderr through a named pipe.
_trace=@TRACES@/$$
command -p mkfifo "$_trace.stderr" || exit 126
(command -p cat "$_trace.stderr" >&2 &)
exec @STRACE@ -o "$_trace.log" /bin/sh -c 'exec /bin/sh -c "$1" 2>"$0"' "$_trace.stderr" "$1" 2>/dev/null
