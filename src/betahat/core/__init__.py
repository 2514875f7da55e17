"""What every layer shares: errors, notes, named values and plain records."""
