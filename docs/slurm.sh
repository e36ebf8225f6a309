#!/bin/bash
# RL on four machines of eight GPUs. Submit from the folder that holds scenarios.yaml: sbatch slurm.sh
#SBATCH --job-name=reindrive
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --time=08:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export OMP_NUM_THREADS=8
# Time to finish a step and save it, once Slurm warns of the limit. Submit the same file again to go on.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=110

srun --kill-on-bad-exit torchrun \
  --nnodes "$SLURM_NNODES" --nproc-per-node 8 \
  --rdzv-backend c10d --rdzv-endpoint "$first_node:29500" --rdzv-id "$SLURM_JOB_ID" \
  -m reindrive rl --config multi-node --scenarios scenarios.yaml
