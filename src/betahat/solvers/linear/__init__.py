"""Linear least squares, solved to the last digit that the data allow."""
