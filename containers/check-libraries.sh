#!/bin/sh
# check-libraries.sh FREESURFER_HOME. Fails if a program that recon-all calls, itself or through its scripts, lacks a
# shared library. Otherwise that would show only hours into somebody's reconstruction.
set -eu
home=$1
export LC_ALL=C
lists=$(mktemp -d)
trap 'rm -r "$lists"' EXIT

# Scripts name the viewers in their advice, and recon-all never opens one.
for program in "$home"/bin/* "$home"/mni/bin/*; do
    [ ! -f "$program" ] || echo "${program##*/}"
done | grep -Evx 'freeview.*|tkmedit.*|tksurfer.*|tkregister2|tkregister2.bin|tkregisterfv|qdec.*' > "$lists/programs"

# The programs that a script names, outside its comments, messages and help.
called_by() {
    sed -e '/^BEGINHELP/,$d' -e '/^[[:space:]]*#/d' -e '/^[[:space:]]*echo [^|`;]*$/d' "$1" |
        grep -aoE '[A-Za-z0-9_.+-]+' | grep -Fxf "$lists/programs" | sort -u
}

echo recon-all > "$lists/called"
: > "$lists/lacking"
number=1
while name=$(sed -n "${number}p" "$lists/called") && [ -n "$name" ]; do
    number=$((number + 1))
    program=$home/bin/$name
    [ -f "$program" ] || program=$home/mni/bin/$name
    if [ "$(head -c 4 "$program" | tail -c 3)" = ELF ]; then
        ldd "$program" 2>&1 | grep 'not found' | sed "s/^[[:space:]]*/  $name: /" >> "$lists/lacking"
    else
        called_by "$program" | grep -Fvxf "$lists/called" > "$lists/new" || true
        cat "$lists/new" >> "$lists/called"
    fi
done

if [ -s "$lists/lacking" ]; then
    echo "recon-all calls programs that lack a library. Add its package in containers/install-freesurfer.sh:" >&2
    cat "$lists/lacking" >&2
    exit 1
fi
echo "All $((number - 1)) programs that recon-all calls have their libraries."
