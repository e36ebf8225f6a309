# ReinDriveGen's detector, and the judge that `judge --config paper` trains.
judge: runs/paper/judge
detector: yolo26x.pt
detector_threshold: 0.5
min_size_px: 32
