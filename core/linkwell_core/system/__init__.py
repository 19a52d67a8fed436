"""What any program needs of its machine: files, time, signals, cores and a compiler."""
