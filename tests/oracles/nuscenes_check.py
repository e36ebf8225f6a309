"""Open a folder that `reindrive generate` wrote with nuscenes-devkit, and compare its boxes with the labels.

Run it in the devkit's environment, which make.sh builds: FOLDER/nuscenes/bin/python nuscenes_check.py OUTPUT
"""

import json
import sys
from pathlib import Path

import numpy as np
from nuscenes.nuscenes import NuScenes
from nuscenes.utils.geometry_utils import BoxVisibility, view_points
from PIL import Image

root = Path(sys.argv[1])
data = NuScenes("v1.0-generated", str(root), verbose=False)
records = [json.loads(path.read_bytes()) for path in root.glob("labels/*.json")]
frames = {frame["image"]: frame for record in records for frame in record["frames"]}
errors = []
for row in data.sample_data:
    file, boxes, intrinsics = data.get_sample_data(row["token"], BoxVisibility.ALL)
    assert Image.open(file).size == (row["width"], row["height"])
    ours = np.array([seen["projected_box_2d"] for seen in frames[row["filename"]]["objects"]])
    for box in boxes:
        corners = view_points(box.corners(), intrinsics, normalize=True)[:2] + 0.5
        errors.append(np.abs(ours - [*corners.min(1), *corners.max(1)]).max(1).min())
speeds = [np.linalg.norm(data.box_velocity(row["token"])) for row in data.sample_annotation]
print(
    f"{len(data.scene)} scenes, {len(data.sample)} samples, {len(data.sample_data)} images, {len(errors)} boxes in view"
)
print(f"Projected boxes differ by {max(errors):.3f} px at most. The fastest moves at {np.nanmax(speeds):.1f} m/s.")
assert max(errors) < 0.05
