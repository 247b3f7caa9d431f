#!/bin/sh
# An OCI runtime that lets hpc-hook edit the bundle first. Without a guard it is the real runtime,
# which is how `hpc-hook uninstall` leaves it for the containers that still name it.

guard=@GUARD@
runtime=@RUNTIME@

if [ -x "$guard" ]; then
    exec "$guard" @PYTHON@ @START@ runtime "$runtime" "$@"
fi
if [ -x /usr/libexec/hpc-hook/guard ]; then
    # Without Python. Root must still not act on a user's state.
    exec /usr/libexec/hpc-hook/guard '' '' runtime "$runtime" "$@"
fi

fallback=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin
[ "$runtime" != auto ] || runtime="runc crun"
case $runtime in /*) exec "$runtime" "$@" ;; esac
for name in $runtime; do
    path=$(command -v "$name" || PATH=$fallback command -v "$name") && exec "$path" "$@"
done
echo "hpc-hook: error: there is no runtime to run; looked for: $runtime" >&2
exit 127
