#!/bin/bash
# With drqn's environment active:  sbatch deploy/slurm.sh pong --total-steps 1e8
#
# The first node learns and the others act. Two minutes before the time limit the run saves and
# the job queues itself again. It then resumes, as it does after a pre-emption or a node's failure.
#SBATCH --job-name=drqn
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus=1
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
set -euo pipefail

# A requeued job keeps its id, and so its folder. A --run-dir among the arguments comes later, and wins.
train=(drqn train --run-dir "runs/slurm-$SLURM_JOB_ID")
scratch=$(mktemp -d /tmp/drqn-XXXXXX)
services=()
trap 'kill "${services[@]}" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

workers=$((SLURM_JOB_NUM_NODES - 1))
if ((workers)); then
  RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
  export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
  export RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
  port=$((20000 + SLURM_JOB_ID % 10000))
  address=$SLURMD_NODENAME:$port

  echo '{}' >"$scratch/ray_bootstrap_config.yaml" # or the head probes cloud metadata addresses
  HOME=$scratch ray start --head --block --port="$port" --num-cpus=0 --include-dashboard=false \
    --temp-dir="$scratch/ray" &
  services+=($!)
  timeout 120 bash -c 'until ray health-check --address "$0" 2>/dev/null; do sleep 1; done' "$address"
  srun --nodes="$workers" --ntasks="$workers" --exclude="$SLURMD_NODENAME" --gpus=0 --no-kill \
    ray start --block --address="$address" --num-cpus="$SLURM_CPUS_PER_TASK" &
  services+=($!)
  train+=(--address "$address" --num-actors $((workers * SLURM_CPUS_PER_TASK)))
fi

"${train[@]}" "$@" &
driver=$!
stop() { kill -TERM "$driver"; wait "$driver" || true; }
trap 'stop; scontrol requeue "$SLURM_JOB_ID"; exit 0' USR1
trap 'stop; exit 143' TERM
wait "$driver"
