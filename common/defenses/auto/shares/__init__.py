"""How much of its weight each worker keeps. Nothing here accuses anyone."""
