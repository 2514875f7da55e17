"""Many small problems of one form: their data, a chunk at a time, and their machine code."""
