"""Plan for a command line as people type it: the engine builds the container and is then stopped.

Each module says what keeps the container's program from running. None relies on the hook alone.
"""
