"""Draw docs/surround.png: the layout of the shipped `surround` set's street, and the bundled FrozenDrive's weathers."""

from pathlib import Path

import torch

from reindrive.config.compute import Compute
from reindrive.config.files import WEIGHTS
from reindrive.data_builders.surround_cases import Staging, open_for_layout
from reindrive.generate.surround_sampling import SurroundSampler
from reindrive.generators.surround.model import Surround
from reindrive.nano.surround.measures import generated, write_sheet
from reindrive.render.layout import Layout, layout_picture
from reindrive.scene import Clip

scene, model = open_for_layout("synthetic:3+ring"), Surround.load(WEIGHTS / "models/frozendrive", Compute())
layout = Staging.of(scene, Clip(frames=1), 10).layout
sampler = SurroundSampler(model, model.card.solver_steps, model.card.guidance)
rows = [generated(sampler, Layout.stacked([layout]), weather)[0, 0] for weather in ("clear", "dusk", "night", "snow")]
doubled = torch.stack([layout_picture(layout.planes[0]), *rows]).repeat_interleave(2, 2).repeat_interleave(2, 3)
write_sheet(Path(__file__).with_name("surround.png"), list(doubled))
