#!/bin/sh
# Stands in for git inside the sandbox. shell.py sets REAL_GIT, WORKSPACE and COPIES above this comment.
#
# The sandbox keeps git's configuration read-only, because git also runs outside it and would run what the
# configuration names. So sandboxed git gets a copy to change, which git outside never reads.

if [ -z "${GIT_CONFIG_GLOBAL:-}" ] && [ -f "$HOME/.gitconfig" ] && [ ! -w "$HOME/.gitconfig" ]; then
    GIT_CONFIG_GLOBAL=$COPIES/global
    export GIT_CONFIG_GLOBAL
    if [ ! -f "$GIT_CONFIG_GLOBAL" ]; then
        mkdir -p "$COPIES"
        cat "$HOME/.config/git/config" "$HOME/.gitconfig" >"$GIT_CONFIG_GLOBAL" 2>/dev/null
    fi
fi

# Find the subcommand, and the folder that it runs in.
subcommand='' position=0 place=. previous=''
for word; do
    position=$((position + 1))
    case $previous in
    -C) case $word in /*) place=$word ;; *) place=$place/$word ;; esac ;;
    -c | --namespace | --work-tree) ;;
    *) case $word in --git-dir*) exec "$REAL_GIT" "$@" ;; -*) ;; *) subcommand=$word && break ;; esac ;;
    esac
    previous=$word
done
case $subcommand in '' | clone) exec "$REAL_GIT" "$@" ;; esac
repository=$("$REAL_GIT" -C "$place" rev-parse --absolute-git-dir 2>/dev/null) || exec "$REAL_GIT" "$@"

# `git init` makes a new repository, unless it is run again in an existing one.
if [ "$subcommand" = init ]; then
    [ "$place/.git" -ef "$repository" ] || exec "$REAL_GIT" "$@"
    previous='' index=0
    for word; do
        index=$((index + 1))
        if [ "$index" -gt "$position" ] && [ "$previous" != -b ] && [ "$previous" != --initial-branch ]; then
            case $word in -*) ;; *) [ "$word" -ef "$place" ] || exec "$REAL_GIT" "$@" ;; esac
        fi
        previous=$word
    done
fi

# `git clean -x` would try to remove the sandbox's placeholders, and fail.
if [ "$subcommand" = clean ]; then
    negation='' index=0
    for word; do
        case $word in --*) ;; -*X*) negation='!' ;; esac
    done
    for word; do
        shift
        set -- "$@" "$word"
        index=$((index + 1))
        [ "$index" -eq "$position" ] || continue
        set -- "$@" -e "$negation.cc-writes"
        for file in "$WORKSPACE"/.[!.]* "$WORKSPACE"/.claude/*; do
            [ -c "$file" ] && set -- "$@" -e "$negation${file#"${repository%/.git}"}"
        done
    done
fi

if [ "${repository##*/}" != .git ] || [ -w "$repository/config" ]; then
    exec "$REAL_GIT" "$@"
fi
copy=$COPIES$repository

# Most commands only read the configuration.
writes=''
case $subcommand in
branch | config | fetch | init | pull | push | remote | worktree) writes=yes ;;
checkout | switch) # may set a branch's upstream
    case " $* " in *" -B "* | *" -C "*) ;; *) grep -qs '^\[remote' "$repository/config" "$copy/config" && writes=yes ;; esac
    ;;
esac
if [ -z "$writes" ]; then
    [ -f "$copy/config" ] && set -- -c "include.path=$copy/config" "$@"
    exec "$REAL_GIT" "$@"
fi

# The others see a repository that is the real one in all but its configuration and its list of worktrees.
if [ ! -f "$copy/config" ]; then
    mkdir -p "$copy" "$repository/logs"
    for part in HEAD hooks info lfs logs modules objects packed-refs refs reftable shallow; do
        ln -sn "$repository/$part" "$copy/$part" 2>/dev/null
    done
    cp -R "$repository/worktrees" "$copy" 2>/dev/null
    cat "$repository/config" >"$copy/config"
fi
case " $* " in
*" worktree list "*) GIT_COMMON_DIR=$copy "$REAL_GIT" "$@" | awk -v copies="$COPIES" '
    { at = index($0, copies); print at ? substr($0, 1, at - 1) substr($0, at + length(copies)) : $0 }' ;;
*) GIT_COMMON_DIR=$copy "$REAL_GIT" "$@" ;;
esac
status=$?
# Renaming the current branch replaces the link.
if [ ! -L "$copy/HEAD" ]; then
    cat "$copy/HEAD" >"$repository/HEAD" && ln -sf "$repository/HEAD" "$copy/HEAD"
fi
exit $status
