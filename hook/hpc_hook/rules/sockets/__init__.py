"""The mount points for NVIDIA's sockets and the MPS folder can take their mounts."""
