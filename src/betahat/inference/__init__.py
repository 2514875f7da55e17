"""What can be concluded from a model and its data: the minimum, and how well it is known."""
