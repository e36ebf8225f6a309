"""Whether a probability of 0.85 is right 85% of the time. Each function takes the logits of true winners."""

import math

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

BINS = 10


def fit_temperature(logits: Tensor) -> float:
    """The divisor that gives the least log loss. Platt's target keeps a few right pairs from claiming certainty."""
    logits = logits.detach().double().cpu()
    target = torch.full_like(logits, (len(logits) + 1) / (len(logits) + 2))

    def loss(log_temperature: float) -> float:
        return float(binary_cross_entropy_with_logits(logits / math.exp(log_temperature), target))

    return math.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x)


def accuracy(logits: Tensor) -> float:
    """An exact tie is half right."""
    return float((logits.sign() + 1).mean() / 2)


def calibration_error(logits: Tensor) -> float:
    """The gap between confidence and accuracy, averaged over equal bins of confidence by the pairs in each."""
    confidence = logits.abs().sigmoid()
    bins = ((2 * confidence - 1) * BINS).long().clamp(max=BINS - 1)
    gaps = logits.new_zeros(BINS).index_add_(0, bins, confidence - (logits.sign() + 1) / 2)
    return float(gaps.abs().sum() / len(logits))
