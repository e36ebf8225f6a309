"""Make a `cotrain` run from nano the package's own weights: python docs/bundle_freegen.py RUN [WEIGHTS_FOLDER]"""

import sys
from pathlib import Path

import torch

from reindrive.config.files import WEIGHTS
from reindrive.generators.difference import save_difference
from reindrive.generators.wan import load_pipeline
from reindrive.reconstruction.network import Reconstructor

run, folder = sys.argv[1], Path(sys.argv[2]) if len(sys.argv) > 2 else WEIGHTS
trained, base = (load_pipeline(name, torch.float32, torch.float32).transformer for name in (run, "nano"))
save_difference(trained, base, "nano", folder / "models/freegen")
Reconstructor.load(run).save(folder / "reconstruction/nano")
