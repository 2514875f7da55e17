"""Text, HTML and plots, as functions of plain records."""
