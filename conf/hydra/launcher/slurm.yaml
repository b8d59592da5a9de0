# One Slurm job per run. Add your cluster's hydra.launcher.partition and hydra.launcher.account.
defaults:
  - submitit_slurm

cpus_per_task: 2
timeout_min: 240
# A job that reaches its time limit is queued again, and carries on from its last checkpoint.
max_num_timeout: 20
# Not every cluster confines a job to its cores.
setup:
  - export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
