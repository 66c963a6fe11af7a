"""The command line: arguments in, one call to a job, a summary out."""
