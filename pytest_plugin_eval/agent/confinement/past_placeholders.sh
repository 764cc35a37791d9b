# Keeps programs that walk a folder from stumbling over the sandbox's placeholders, which are devices that
# nobody may read. shell.py sets _workspace above this comment. It is read by sh, Bash and zsh.
#
#   _past_placeholders NAME PROGRAM ARGUMENT...

_past_placeholders() (
    set +eu
    name=$1
    program=$2
    shift 2
    if [ "$name" = tar ]; then
        _exclude_from_archive "$@"
    fi
    if ! _walks_folders "$name" "$@"; then
        "$program" "$@"
        exit
    fi

    export LANGUAGE=C
    { errors=$("$program" "$@" 2>&1 >&3 3>&-); code=$?; } 3>&1
    others=$(printf '%s\n' "$errors" | while IFS= read -r line; do
        _is_about_a_placeholder "$line" || printf '%s\n' "$line"
    done)
    if [ -n "$others" ]; then
        printf '%s\n' "$others" >&2
    elif [ "$name" = cp ]; then
        [ -n "$errors" ] && [ "$code" = 1 ] && exit 0
    elif [ "$code" = 2 ]; then
        # That code hides whether there was a match. With -q, a match counts for more than an error.
        "$program" -q "$@" >/dev/null 2>&1 </dev/null && exit 0
        exit 1
    fi
    exit "$code"
)

_walks_folders() {
    walker=$1
    shift
    for word in "$@"; do
        case $walker:$word in
        *:--) return 1 ;;
        *:--recursive | *:--dereference-recursive | cp:--archive | rg:--hidden | rg:--unrestricted) return 0 ;;
        *:--*) ;;
        *grep:-*[rR]* | cp:-*[rRa]* | rg:-*[.u]*) return 0 ;;
        esac
    done
    return 1
}

_is_about_a_placeholder() {
    case $1 in
    *": cannot create special file '"*"': Operation not permitted")
        copy=${1%\': *}
        # The message names the copy. Some tail of that path is the original's in the workspace.
        while [ "$copy" != "${copy#*/}" ]; do
            copy=${copy#*/}
            [ -c "$_workspace/$copy" ] && return 0
        done
        return 1
        ;;
    *": Permission denied"*)
        file=${1%: Permission denied*}
        file=${file#*: }
        [ -c "${file#warning: cannot read }" ]
        ;;
    *) return 1 ;;
    esac
}

# Only when an archive is made of the workspace itself. Elsewhere these names are real files.
_exclude_from_archive() {
    [ . -ef "$_workspace" ] || return
    case $1 in --create) ;; --*) return ;; *c*) ;; *) return ;; esac
    case " $* " in *" -C . "*) ;; *" -C"* | *" --directory"*) return ;; esac
    excluded=''
    for file in .[!.]* .claude/* .git/* .git/objects/info/*; do
        [ -c "$file" ] && excluded="$excluded --exclude=./$file --exclude=$file"
    done
    export TAR_OPTIONS="--anchored $excluded --exclude=./.claude/.cc-writes --no-anchored $TAR_OPTIONS"
}
