"""Tables with one row a step, in files or in memory."""
