# The default recipe, and the same without photos.
seeds: [1, 2, 3]
variants:
  text: text-only
  graph: multi30k
