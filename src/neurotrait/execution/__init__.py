"""Running tasks: in this process, in others, on GPUs or on a cluster."""
