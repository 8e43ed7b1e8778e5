# The decoder attends to boxes only.
base: multi30k
model:
  decoder_reads: boxes
