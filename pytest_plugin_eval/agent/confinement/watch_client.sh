#!/bin/sh
# Takes the place of a network client on the hooks' PATH. It runs the real one, and records how that ended.
# hook_requests.py sets the _W_ variables above this comment. The prefix keeps them apart from the caller's.

# Claude Code shares its PATH with hooks, but sets CLAUDE_PROJECT_DIR only for them. A caller with neither
# variable is a hook that cleared its environment.
if [ -z "$_W_IN_SANDBOX${CLAUDE_PROJECT_DIR:-}" ] && [ -n "${CLAUDE_CONFIG_DIR:-}" ]; then
    exec "$_W_PROGRAM" "$@"
fi

_w_url='' _w_previous='' _w_asks=${_W_SUBCOMMANDS:+no}
for _w_word; do
    case $_w_previous:$_w_word in
        -x:* | --proxy:* | -e:* | --referer:* | -d:* | --data*:* | *:*[[:space:]]*) ;;
        *)
            case $_w_word in
                http://* | https://*) _w_url=${_w_url:-$_w_word} ;;
                localhost[:/]* | 127.0.0.1*) _w_url=${_w_url:-http://$_w_word} ;;
            esac
            case " $_W_SUBCOMMANDS " in *" $_w_word "*) _w_asks=yes ;; esac
            ;;
    esac
    case $_w_word in -*) _w_previous=$_w_word ;; *) _w_previous='' ;; esac
done
case $_w_asks:$* in no:* | *: | *:--version | *:--help | *:-V) exec "$_W_PROGRAM" "$@" ;; esac

_w_record() {
    printf '%s\t%s\t%s\t%s\n' "$PPID" "$_W_NAME" "$_w_url" "$1" 2>/dev/null >>"$_W_RECORDS"
}

_w_log=$_W_RECORDS.$$
true 2>/dev/null >"$_w_log" || exec "$_W_PROGRAM" "$@"
case $_W_NAME:$1 in
    curl:-q | curl:--disable) shift && set -- -q -D "$_w_log" "$@" ;; # it works only in the first place
    curl:-q*) _w_first=${1#-q} && shift && set -- -q -D "$_w_log" "-$_w_first" "$@" ;;
    curl:*) set -- -D "$_w_log" "$@" ;;
    git:*) export GIT_TRACE="$_w_log" ;;
esac

# In the background, so that a signal can be passed on.
_w_record begun
{ "$_W_PROGRAM" "$@" <&9 9<&- & } 9<&0
_w_child=$!
trap 'kill "$_w_child" 2>/dev/null; _w_record failed; exit 143' HUP INT TERM
wait "$_w_child" 2>/dev/null
_w_code=$?

_w_status='' _w_went_out=''
while read -r _w_first _w_second _w_rest; do
    case $_w_first in HTTP/*) _w_status=${_w_second%%[!0-9]*} ;; esac
    case " $_w_rest" in *remote-http* | *[\ /]ssh\ *) _w_went_out=yes ;; esac
done <"$_w_log"

case $_W_NAME:$_w_code in
    curl:0 | curl:22 | curl:141) # with a `-D` of the hook's own, the status is not in the log
        _w_unseen=${_w_url:+unseen}
        _w_record "${_w_status:-${_w_unseen:-done}}"
        ;;
    curl:[123] | curl:23 | curl:26 | curl:37 | curl:47 | curl:63 | wget:[23] | *:0 | *:141)
        _w_record "${_w_status:-done}" # it went well, or the fault is in the command or in a file
        ;;
    git:*) if [ "$_w_went_out" ]; then _w_record failed; else _w_record done; fi ;;
    *) _w_record failed ;;
esac
exit "$_w_code"
