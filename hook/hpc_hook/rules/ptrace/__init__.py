"""A job's processes may take descriptors from each other, and read each other's memory."""
