"""Models that are slow, print few digits and may fail: how they are run, recorded and fitted."""
