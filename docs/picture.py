"""Draw the README's picture from an RL run: python docs/picture.py runs/rl docs/rl.gif"""

import sys
import tempfile
from pathlib import Path

import torch
import yaml
from PIL import ImageDraw, ImageFont

from reindrive.config.files import CONFIGS
from reindrive.data_builders.cases import CaseConfig, build_cases
from reindrive.generate.videos import GenerateConfig, generate
from reindrive.media import read_video, to_pil

ROWS, ZOOM = 4, 2
HEADINGS = ("Condition", "Before RL", "After RL", "Truth")


def main(run: str, output: str) -> None:
    listed = yaml.safe_load((CONFIGS / "scenarios/nano.yaml").read_text())["scenarios"]
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "first.yaml"
        file.write_text(yaml.safe_dump({"scenarios": [entry for entry in listed if entry.get("held_out")][:ROWS]}))
        cases = build_cases(CaseConfig(scenarios=str(file)), with_truth=True)
        columns = [[case.condition.control[0] for case in cases]]
        for name, adapter in (("before", None), ("after", run)):
            paths = generate(GenerateConfig(scenarios=str(file), adapter=adapter, output=f"{scratch}/{name}"))["videos"]
            columns.append([read_video(Path(path)) for path in paths])
    columns.append([case.truth for case in cases])
    video = torch.cat([torch.cat(column, dim=1) for column in columns], dim=2)
    frames = list(map(to_pil, video.repeat_interleave(ZOOM, 1).repeat_interleave(ZOOM, 2)))
    for frame in frames:
        for place, heading in enumerate(HEADINGS):
            corner = (place * frame.width // len(HEADINGS) + 4, 2)
            ImageDraw.Draw(frame).text(
                corner, heading, "white", ImageFont.load_default(14), stroke_width=2, stroke_fill="black"
            )
    frames[0].save(output, save_all=True, append_images=frames[1:], duration=250, loop=0)


if __name__ == "__main__":
    main(*sys.argv[1:])
