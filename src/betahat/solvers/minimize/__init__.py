"""The minimum of a scalar cost: Newton and quasi-Newton steps, within bounds."""
