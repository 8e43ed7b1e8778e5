# A control: the graph model, with noise in place of the features.
base: multi30k
data:
  control: noise
