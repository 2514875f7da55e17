"""From a density to chains that can be trusted, or to the reason why they cannot.

task --> sampler --> dispersal --> warm-up --> driver --> verdict --> chains
"""
