"""What any part may need and none owns: checks, limits, files, kernels, processes, k-means."""
