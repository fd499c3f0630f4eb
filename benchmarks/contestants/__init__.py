"""Programs that are timed as whole processes, so each imports only what its user would.

Each takes the path of a data set and prints one line of JSON.
"""
