"""The density that is sampled, and the moves that explore it."""
