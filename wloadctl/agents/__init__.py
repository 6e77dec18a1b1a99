"""Start, watch, read and stop one attempt somewhere: on this host, over SSH, or through Slurm."""
