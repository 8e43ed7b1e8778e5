# The two models that come with gmnmt. Photos and further test sets are given on the command line.
variants:
  small: {trained: small}
  packaged: {trained: packaged}
report:
  probes: val
  shuffles: 1
