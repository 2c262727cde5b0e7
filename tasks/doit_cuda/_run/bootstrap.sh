# bootstrap NODE_DIR CHECKSUM SIZE [arguments of collect]
# Asks for the bundle on standard input unless the node has it whole, then hands over to it.
# The rest of that input goes to descriptor 3, for the test of the network.
home="${1:-${TMPDIR:-/tmp}}/doit-cuda-$(id -u)"
bundle="$home/$2" size=$3
shift 3
mkdir -p -m 700 "$home" || exit 2
if [ -h "$home" ] || [ ! -O "$home" ]; then
    echo "$home belongs to another user; set node_dir=" >&2
    exit 2
fi
whole() { (cd "$bundle" && sha256sum --check --quiet SHA256SUMS) >/dev/null 2>&1; }
if ! whole; then
    scratch=$(mktemp -d "$home/.XXXXXX") || exit 2
    echo
    echo "doit-cuda: send"
    head -c "$size" | tar -xzf - --no-same-owner --strip-components=1 -C "$scratch" || { rm -rf "$scratch"; exit 2; }
    mv -T "$scratch" "$bundle" 2>/dev/null || whole || { rm -rf "$bundle"; mv -T "$scratch" "$bundle"; }
    rm -rf "$scratch"
fi
echo
echo "doit-cuda: node $(date +%s.%N) $(cut -d ' ' -f 1 /proc/uptime) $(cat /proc/sys/kernel/random/boot_id) $(uname -n)"
exec sh "$bundle/collect" "$@" 3<&0 </dev/null
