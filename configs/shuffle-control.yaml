# A control: the graph model, with another photo's features.
base: multi30k
data:
  control: shuffle
