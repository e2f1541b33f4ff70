#!/usr/bin/env bash
# Run the tests marked `slurm` against a real Slurm, in a network namespace with only loopback.
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
set -euo pipefail
cd "$(dirname "$0")/.."
if [ "${1:-}" != --inside ]; then
    [ -n "${VIRTUAL_ENV:-}" ] || { ./setup.sh dev && . .venv/bin/activate; }
    exec unshare --net tests/slurm.sh --inside "$@"
fi
shift
ip link set lo up
ip addr add 127.0.0.2/8 dev lo

dir="$(mktemp -d)"
daemons=()
trap 'kill "${daemons[@]}"; wait; rm -rf "$dir"' EXIT
chmod 755 "$dir"
mkdir "$dir"/{munge,state,spool}
(umask 077 && head -c 1024 /dev/urandom > "$dir/munge/key")
export SLURM_CONF="$dir/slurm.conf"
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge/sock
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/ctld.pid
SlurmdPidFile=$dir/d.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
MailProg=/bin/true
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=debug Nodes=ALL Default=YES State=UP
CONF

munged -F --key-file "$dir/munge/key" --socket "$dir/munge/sock" --pid-file "$dir/munge/pid" \
    --seed-file "$dir/munge/seed" > "$dir/munge.log" 2>&1 &
daemons+=($!)
sleep 1
slurmctld -D -c > "$dir/ctld.log" 2>&1 &
daemons+=($!)
slurmd -D -N localhost > "$dir/d.log" 2>&1 &
daemons+=($!)
for _ in $(seq 30); do [ "$(sinfo -h -o %T 2> /dev/null)" = idle ] && break; sleep 1; done
[ "$(sinfo -h -o %T)" = idle ] || { cat "$dir"/*.log; exit 1; }
pytest -m slurm "$@"
