"""Other frameworks doing the throughput job. Each file is a program of its own; `launch` starts them."""
