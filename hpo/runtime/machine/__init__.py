"""What this machine can give: cores, threads, memory and GPUs."""
