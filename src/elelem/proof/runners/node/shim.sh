# Stands in for `node` where a script sets NODE_OPTIONS anew, and so would drop the preload.
# elelem saves this as bin/node, after lines that name bash and define `option` and `folder`.
[[ $NODE_OPTIONS == *"$option"* ]] || export NODE_OPTIONS="$option${NODE_OPTIONS:+ $NODE_OPTIONS}"
# Only the folders after this one, or a wrapper that comes before it would be run for ever.
real=$(PATH=${PATH##*"$folder:"} type -P node) || { echo "node: command not found" >&2; exit 127; }
exec "$real" "$@"
