"""What the machine offers: optional libraries, memory, threads and GPUs."""
