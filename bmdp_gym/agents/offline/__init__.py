"""Plan from a log, and estimate the return of a policy from one."""
