# Selective Attention (Li et al. 2022), on the default recipe.
base: multi30k
model:
  encoder: selective-attention
