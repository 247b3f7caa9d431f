#!/bin/sh
# Written by `hpc-hook install`: Slurm's HealthCheckProgram. It drains the node for a fault that
# stops jobs, and resumes it afterwards. `hpc-hook uninstall` empties `python` and leaves this
# file, which slurm.conf may still name.

python=@PYTHON@
packages=@PACKAGES@
main='import sys; sys.path.append(sys.argv[1]); import hpc_hook.doctor.health as it; it.main()'

# slurmd gives this script no PATH of the site's, and ends it after 60 s.
export PATH="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
slurmd=$(readlink "/proc/$PPID/exe")
case $slurmd in /*/sbin/slurm*) PATH=${slurmd%/sbin/*}/bin:$PATH ;; esac

[ ! -x "$python" ] || timeout -k 2 50 "$python" -I -c "$main" "$packages" </dev/null
exit 0
