# The published recipe with a vocabulary for each language, and an output matrix of its own.
base: paper
text:
  vocabulary: separate
model:
  tie_output: false
