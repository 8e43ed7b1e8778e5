# Does the photo help? The graph, its siblings and a control, at the quick recipe's budget.
seeds: [1, 2, 3]
variants:
  text: {base: quick, model.encoder: text}
  graph: quick
  graph-noise: {base: quick, data.control: noise}
  gated-fusion: {base: quick, model.encoder: gated-fusion}
  selective-attention: {base: quick, model.encoder: selective-attention}
