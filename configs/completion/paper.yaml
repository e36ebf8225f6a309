# AdaPoinTr at its published sizes, on ShapeNetCore v2's cars. The schedule is ours.
meshes: ShapeNetCore.v2/02958343
architecture:
  input_points: 2048
  centres: [256, 128]
  neighbours: 16
  edge_width: 128
  width: 384
  heads: 6
  encoder_layers: 6
  decoder_layers: 8
  summary_width: 1024
  queries: 512
  sampled_queries: 256
  denoising_queries: 64
  patch_points: 16
  stretch: false
optimizer: adam
learning_rate: 1.0e-4
batch: 48
micro_batch: 16
steps: 50000
warmup_steps: 500
output: runs/paper/completion
