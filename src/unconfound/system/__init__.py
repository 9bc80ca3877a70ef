"""What the machine offers: optional libraries, memory and GPUs."""
