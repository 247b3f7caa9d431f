# Runs in the guest. What each case prints goes to /share/results/NAME.
cp -r --preserve=timestamps /share/product /share/bundles /opt
for owner in root job; do
    cp -r /share/images /opt/$owner
    chown -R $owner: /opt/$owner
done
chown -R job: /opt/bundles/rootless*
install -d -o job /run/job

package=/opt/product/hpc_hook
hook="sh $package/guard /usr/bin/python3 $package/start.py runtime"
as_job="setpriv --reuid=job --regid=job --clear-groups env XDG_RUNTIME_DIR=/run/job"
workers=/opt/root/glibc/bin/workers
export HPC_HOOK=on
count=0

scope() { echo $1 > /proc/sys/kernel/yama/ptrace_scope; }

record() {
    name=$1
    shift
    "$@" > /tmp/output 2>&1
    cp /tmp/output "/share/results/$name"
}

# run BUNDLE COMMAND...
run() {
    bundle=$1 count=$((count + 1)) become=
    shift
    case $bundle in rootless*) become=$as_job ;; esac
    # The wrapper edits the bundle, and a later case may be one without the hook.
    cp /share/bundles/$bundle/config.json /opt/bundles/$bundle
    $become "$@" run -b /opt/bundles/$bundle c$count
}

# detach BUNDLE RUNTIME: a container named after its bundle, whose first process is $pid.
detach() {
    $hook $2 run -d --pid-file /tmp/pid -b /opt/bundles/$1 $1 > /tmp/$1.out 2>&1
    pid=$(< /tmp/pid)
    for _ in $(seq 100); do [ -s /tmp/$1.out ] || sleep 0.2; done
}

scope 1
for runtime in runc crun; do
    for bundle in {rootful,rootless}-{glibc,musl}; do
        record 1-$runtime-$bundle-without run $bundle $runtime
        record 1-$runtime-$bundle run $bundle $hook $runtime
    done
done
record 1-python-without run rootful-python crun
record 1-python-rootful run rootful-python $hook crun
record 1-python-rootless run rootless-python $hook runc
record 1-dropped-root run rootful-dropping $hook crun
record 1-static run rootful-static env HPC_HOOK_PTRACE=fix $hook crun
record 1-static-full run rootful-static env HPC_HOOK_PTRACE=full $hook crun
record 1-host-pids run rootful-host-pids $hook crun

for pair in waiting:runc waiting-host-pids:crun; do
    bundle=${pair%:*} runtime=${pair#*:}
    detach $bundle $runtime
    record 1-$bundle-outsider $as_job $workers reach $pid
    record 1-$bundle-session $runtime exec --user 1000:1000 $bundle workers fork
    record 1-$bundle-launcher $runtime exec --user 1000:1000 $bundle workers launch
    record 1-$bundle-orphan $runtime exec --user 1000:1000 $bundle workers orphan
    scope 0
    record 0-$bundle-outsider $as_job $workers reach $pid
    scope 1
    $runtime delete -f $bundle
done

scope 0
record 0-library run rootful-listing $hook crun

scope 2
record 2-fix run rootful-glibc env HPC_HOOK_PTRACE=fix $hook crun
export HPC_HOOK_PTRACE=full
record 2-full-rootful run rootful-glibc $hook runc
record 2-full-rootless run rootless-glibc $hook crun
record 2-full-host-pids run rootful-host-pids $hook crun
detach waiting runc
record 2-full-session $hook runc exec --process /share/process.json waiting
runc delete -f waiting

# This cannot be undone, so it comes last.
scope 3
record 3-full run rootful-glibc $hook crun

# crun hides what its hooks print.
record fallbacks grep -r hook-failed /var/lib/hpc-hook/reports /var/tmp/hpc-hook-1000/reports
