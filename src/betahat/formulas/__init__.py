"""Models written as text. A formula is data: it is parsed into a tree, and never run as Python."""
