"""What any part may need and none owns: checks, specs, sampling, the forms of a policy."""
