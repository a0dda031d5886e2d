# A Slurm job with one GPU for each cell. Most clusters also want a partition or an account.
defaults:
  - submitit_slurm

name: spkver
gres: gpu:1
cpus_per_task: 4
mem_gb: 16
timeout_min: 120
max_num_timeout: 3 # a job that runs out of time is queued again, and goes on from the cache
array_parallelism: 16
