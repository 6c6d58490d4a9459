"""Who is asked, and when a round closes. No socket, task or clock: the time is an input.

`Machine` is the front door. Events go in; messages, log lines and decisions come out.
"""
