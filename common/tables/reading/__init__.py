"""From a file to a table in memory."""
