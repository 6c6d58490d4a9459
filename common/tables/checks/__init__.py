"""What looks wrong in a table, alone or beside the other sites' tables."""
