"""Running a batch, and what may be concluded for each of its rows."""
