# ReinDriveGen's two protocols. TwinLiteNet and AMT-S are in no package: plug them in as networks.lanes and
# networks.interpolator, or their metrics come from substitutes under other names. Give --scenarios, and --adapter.
model: runs/paper/sft
solver_steps: 10
clip: {frames: 49, height: 480, width: 832}
protocols: [ego_shift, vehicle_shift]
judge: runs/paper/judge
units: yolo26x.pt
networks:
  detector: yolo11x.pt
  distribution: inception
  consistency: clip
  quality: musiq
detected_frames: 49
output: runs/paper/evaluation
