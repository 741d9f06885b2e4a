"""Files, scratch space, worker processes and progress: nothing here knows about profiles."""
