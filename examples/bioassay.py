"""Logistic regression of a made-up assay: how much more poison does a resistant strain take?"""

from pathlib import Path

import betahat as bh

data = Path(__file__).with_name("bioassay.csv")
parallel = bh.glm("cbind(dead, alive) ~ log(dose) + strain", data, family="binomial")
print(parallel)

crossing = bh.glm("cbind(dead, alive) ~ log(dose) * strain", data, family="binomial")
print(f"\nDo the slopes differ? p = {bh.compare(parallel, crossing).p:.2f}")

print("\nOdds ratios, with profile intervals:")
print(parallel.to_frame(exp=True)[["estimate", "low", "high"]])

print("\nThe ratio of equally deadly doses:")
print(parallel.derive("exp(strainwild / `log(dose)`)"))
