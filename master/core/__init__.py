"""The round core: the maths of a run, with no socket, clock or file."""
