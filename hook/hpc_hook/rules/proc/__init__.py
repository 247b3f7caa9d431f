"""The container has a procfs of its own PID namespace at /proc, in time for GPU set-up."""
