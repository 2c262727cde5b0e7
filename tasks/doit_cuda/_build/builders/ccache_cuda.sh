# ccache_cuda.sh CCACHE NVCC ARGUMENT...
# ccache preprocesses a .cu file for one GPU only, and so misses a change in code for the host or for another GPU.
# This gives it the text of every pass to hash as well.
ccache=$1
shift
place=
for word in "$@" $NVCC_PREPEND_FLAGS $NVCC_APPEND_FLAGS; do
    case $word in
    # ccache would not give back the files that these make.
    --keep* | -keep* | --time* | -time* | *-save-temps* | *-coverage* | *-gsplit-dwarf* | *-fstack-usage* | *-fdump-*) exec "$@" ;;
    -G | --device-debug | -lineinfo | --generate-line-info) place=$PWD ;; # device code then holds the source's full path
    esac
done
passes=$(mktemp -d) || exec "$@"
trap 'rm -rf "$passes"' EXIT

preprocess() {
    skip=
    for word; do
        shift
        [ -z "$skip" ] || { skip= && continue; }
        case $word in
        -o | -MT | -MF) skip=next ;;
        -c | -dc | -MD | -ptx | -cubin | -fatbin) ;;
        *) set -- "$@" "$word" ;;
        esac
    done
    "$@" -M -o "$passes/list" --keep --keep-dir "$passes"
}

# The names in line markers are left out, so that a copy of the project has the same text.
if preprocess "$@" >/dev/null 2>&1 && sed 's/^\(# [0-9]*\) ".*/\1/' "$passes"/*.ii >"$passes/all"; then
    echo "$place" >>"$passes/all"
    _DOIT_CUDA_ALL_PASSES=1 CCACHE_EXTRAFILES=$passes/all${CCACHE_EXTRAFILES:+:$CCACHE_EXTRAFILES} "$ccache" "$@"
else
    "$@"
fi
