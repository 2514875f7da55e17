"""What follows from a linear least-squares solution: its errors, predictions and notes."""
