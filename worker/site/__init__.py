"""What keeps a site in control: its policy, its consent to one run, its budget and its record."""
