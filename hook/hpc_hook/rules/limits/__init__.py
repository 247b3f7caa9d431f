"""Lift the engine's defaults that a GPU or MPI job would not meet outside a container."""

OPTIONS = {"shm_percent": {"type": "integer", "minimum": 1, "maximum": 100, "default": 50}}
