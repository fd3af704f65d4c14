"""States with memory: clones of the states of single observations, told apart by the past."""
