# Keeps programs that walk a folder from stumbling over the sandbox's placeholders, which are devices that
# nobody may read. shell.py sets _workspace above this comment. It is read by sh, Bash and zsh.
#
#   _past_placeholders NAME PROGRAM ARGUMENT...

_past_placeholders() (
    set +eu
    name=$1
    program=$2
    shift 2
    case $name in
    tar) _exclude_from_archive "$@" ;;
    ls) _list "$@"; exit ;;
    find) _find "$@"; exit ;;
    esac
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

# Whether the sandbox made the workspace's .claude folder, only to hold placeholders.
_claude_is_a_placeholder() {
    [ -d "$_workspace/.claude/.cc-writes" ] || return 1
    [ -z "$(command -p find "$_workspace/.claude" -mindepth 1 ! -name .cc-writes ! -samefile /dev/null -print -quit)" ]
}

# GNU ls can leave out names, but only in all the folders that it lists. So a name stays if it is real in one.
_list() {
    depth=1 shows_dots='' has_operand='' lists_workspace='' lists_claude=''
    for word in "$@"; do
        case $word in
        --recursive) depth=1000 ;;
        --all | --almost-all) shows_dots=yes ;;
        --*) ;;
        -*)
            case $word in *R*) depth=1000 ;; esac
            case $word in *[aAf]*) shows_dots=yes ;; esac
            ;;
        *) has_operand=yes; _note_listed "$word" ;;
        esac
    done
    [ -n "$has_operand" ] || _note_listed .
    if [ -z "$lists_claude" ] && [ "$lists_workspace$shows_dots" != yesyes ]; then
        "$program" "$@"
        return
    fi

    real=$(
        [ -n "$has_operand" ] || set -- .
        for word in "$@"; do
            [ -d "$word" ] || continue
            command -p find "$word/" -mindepth 1 -maxdepth "$depth" -name .git -prune -o ! -samefile /dev/null -printf '/%f/'
        done 2>/dev/null
    )
    names=$(command -p find "$_workspace" "$_workspace/.claude" -maxdepth 1 -samefile /dev/null -printf '%f\n' 2>/dev/null)
    if [ -n "$names" ]; then  # else these are not GNU's programs
        set -- --ignore=.cc-writes "$@"
        _claude_is_a_placeholder && set -- --ignore=.claude "$@"
    fi
    for each in $(echo "$names"); do  # zsh splits only what a command prints
        case $real in *"/$each/"*) ;; *) set -- "--ignore=$each" "$@" ;; esac
    done
    "$program" "$@"
}

_note_listed() {
    [ "$1" -ef "$_workspace" ] && lists_workspace=yes
    [ "$1" -ef "$_workspace/.claude" ] && lists_claude=yes
}

# Puts a test in front of the expression, as in: find OPTIONS FOLDERS TEST ( EXPRESSION ).
_find() {
    case $1 in -D | -help | --help | -version | --version) "$program" "$@"; return ;; esac
    own_folder=$_workspace/.claude/.cc-writes
    [ -d "$own_folder" ] || { "$program" "$@"; return; }
    _claude_is_a_placeholder && own_folder=$_workspace/.claude

    part=options
    set -- "$@" -true  # so that there is an expression
    last=$# number=0
    for word in "$@"; do
        shift
        number=$((number + 1))
        case $part:$word in
        options:-[HLP] | options:-O? | expression:*) ;;
        *:-* | *:'(' | *:'!')
            part=expression
            set -- "$@" ! '(' -name .cc-writes -o -name .claude -samefile "$own_folder" \
                -o '(' -name '.*' -o -path '*.claude/*' -o -path '*.git/*' ')' -samefile /dev/null ')' '('
            set -- "$@" "$word"
            continue
            ;;
        *) part=folders ;;
        esac
        [ "$number" = "$last" ] || set -- "$@" "$word"
    done
    "$program" "$@" ')'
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
