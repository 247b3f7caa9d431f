"""Enough shared memory, enough locked memory, and the RDMA devices for a job of several nodes."""

OPTIONS = {"shm_percent": {"type": "integer", "minimum": 1, "maximum": 100, "default": 50}}
