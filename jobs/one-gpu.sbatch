#!/usr/bin/env bash
# One command on one GPU:
#   sbatch jobs/one-gpu.sbatch histogram data.npy -o counts.npy
#SBATCH --job-name=rankfold
#SBATCH --nodes=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=12
#SBATCH --time=01:00:00
set -euo pipefail

launch=${RANKFOLD_LAUNCH:-$(command -v rankfold-launch || echo jobs/launch)}
exec "$launch" "$@"
