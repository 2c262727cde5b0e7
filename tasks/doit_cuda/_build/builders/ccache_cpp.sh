# ccache_cpp.sh COMPILER ARGUMENT...
# ccache runs its preprocessor through this. It does not look at the files that the assembler includes, so for a source
# that has it include one, this fails. ccache then has the source compiled as if there were no cache.
# The same goes for nvcc, of whose passes ccache would look at one alone.
[ "${1##*/}" != nvcc ] || exit
text=$(mktemp) || exit
trap 'rm -f "$text"' EXIT
previous= output=$text
for word; do
    [ "$previous" != -o ] || output=$word
    case $word in -fprofile-* | -fauto-profile*) exit 1 ;; esac # only ccache would be seen to read the profile
    previous=$word
done
"$@" >"$text" && ! grep -qE '\.(include|incbin)(\s|\\t)*\\?"' "$output" || exit
# Debug information and warnings rest on the columns and the comments of the sources, which the preprocessor drops.
sum=$(sed -n 's/^# [0-9]* "\([^<].*[^/]\)".*/\1/p' "$output" | sort -u | xargs -r -d '\n' cat -- 2>/dev/null | cksum)
echo "/* $sum */" >>"$output"
cat "$text"
