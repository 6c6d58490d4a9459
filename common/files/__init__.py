"""Files on disk: atomic writes, locks, the files that people type, and the model folder."""
