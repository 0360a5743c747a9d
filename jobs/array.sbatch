#!/usr/bin/env bash
# The commands of a batch file, dealt out to the tasks of a job array with one GPU each:
#   sbatch --array=0-15 jobs/array.sbatch nightly.batch --keep-going
# The shard comes from a task's index, so to run only some again, say how many there are in all:
#   RANKFOLD_SHARDS=16 sbatch --array=3,7 jobs/array.sbatch nightly.batch
#SBATCH --job-name=rankfold
#SBATCH --array=0-7
#SBATCH --nodes=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=12
#SBATCH --time=01:00:00
set -euo pipefail

shards=${RANKFOLD_SHARDS:-$SLURM_ARRAY_TASK_COUNT}
if [[ -z ${RANKFOLD_SHARDS:-} ]] && ((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1 != shards)); then
  echo "The array has gaps, so commands would be skipped: set RANKFOLD_SHARDS to the number of shards." >&2
  exit 2
fi

launch=${RANKFOLD_LAUNCH:-$(command -v rankfold-launch || echo jobs/launch)}
exec "$launch" batch "$@" --shard "$((SLURM_ARRAY_TASK_ID % shards))/$shards"
