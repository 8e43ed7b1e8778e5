# Hindi Visual Genome (Parida, Bojar and Dash 2019), from its files as they are published.
base: quick
data:
  source: en
  target: hi
  folder: data/hindi-visual-genome
  files:
    train: hindi-visual-genome-train.txt
    val: hindi-visual-genome-dev.txt
    test: hindi-visual-genome-test.txt
  table:
    format: tsv
    header: [photo, x, y, width, height, source, target]
    boxes: [x, y, width, height]
    box_format: xywh
    box_units: pixels
    bad_boxes: 0.01  # One training row has no width.
