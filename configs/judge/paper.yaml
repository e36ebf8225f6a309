# ReinDriveGen's judge: an MLP on the CLS vectors of DINOv3 ViT-H+.
triplets: [runs/paper/triplets]
architecture:
  backbone: vit_huge_plus_patch16_dinov3.lvd1689m
  crop_px: 224
  layers: []
  hidden: 512
harden: false
steps: 10000
output: runs/paper/judge
