# Gated Fusion (Wu et al. 2021), on the default recipe.
base: multi30k
model:
  encoder: gated-fusion
