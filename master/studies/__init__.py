"""What to ask the sites, and in what order. A study is a generator of queries."""
