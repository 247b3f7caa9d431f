"""The container, its launcher and its Slurm step."""
