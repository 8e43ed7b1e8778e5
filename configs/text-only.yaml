# The default recipe without a visual side.
base: multi30k
model:
  encoder: text
