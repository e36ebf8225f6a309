"""DiffusionNFT on a LoRA. Start reading at `train.py`."""
