"""Files, frames and dicts as named columns of numbers or categories."""
