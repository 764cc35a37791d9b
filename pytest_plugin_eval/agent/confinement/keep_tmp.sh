# On Linux each sandboxed command gets an empty /tmp of its own. This carries files from one to the next.
#
#   keep_tmp.sh STORE restore       before a command; prints the STATE
#   keep_tmp.sh STORE save STATE    after it
#
# The state is "/mounted/names/|/restored/names/". Mounted entries belong to the sandbox, and are left alone.
store=$1

names_in() {
    printf /
    for entry in "$1"/* "$1"/.[!.]*; do
        if [ -e "$entry" ] || [ -L "$entry" ]; then printf '%s/' "${entry##*/}"; fi
    done
}

if [ "$2" = restore ]; then
    # The real /tmp is sticky, and is never copied.
    [ -w /tmp ] && [ ! -k /tmp ] || exit 1
    names_in /tmp
    printf '|'
    names_in "$store"
    [ -d "$store" ] && cp -an "$store/." /tmp
    exit 0
fi

mounted=${3%%/|/*}/
restored=/${3#*/|/}
# Only what this command was given is replaced, since another may have ended in the meantime.
for entry in "$store"/* "$store"/.[!.]*; do
    case $restored in *"/${entry##*/}/"*) rm -rf "$entry" ;; esac
done
for entry in /tmp/* /tmp/.[!.]*; do
    case $mounted in *"/${entry##*/}/"*) continue ;; esac
    if [ -e "$entry" ] || [ -L "$entry" ]; then mkdir -p "$store" && cp -a "$entry" "$store"; fi
done
