"""The search for a root, and what is to be said of its end."""
