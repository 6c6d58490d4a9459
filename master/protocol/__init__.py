"""Who is asked, and when a round closes. No socket, task or clock: the time is an input."""
