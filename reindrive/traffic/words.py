"""The frozen text encoder, and the small network that reads a request out of its tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad
from torch.nn.utils.rnn import pad_sequence

from reindrive.config.errors import loading_model
from reindrive.config.startup import importing
from reindrive.traffic.layers import SelfAttention, mlp, normed
from reindrive.traffic.request import ACTOR_LABELS, MAX_ACTORS, SENTENCE_LABELS

MAX_TOKENS = 96
EARLY_LAYER = 1
"""Late layers of a sentence encoder blur left and right, so an early one is read as well."""


class TextEncoder:
    def __init__(self, name: str, device: torch.device) -> None:
        with importing():
            from transformers import AutoModel, AutoTokenizer
            from transformers.utils import logging

        logging.disable_progress_bar()
        with loading_model(name):
            self.tokenizer = AutoTokenizer.from_pretrained(name)
            self.model = AutoModel.from_pretrained(name).to(device).eval()
        self.width = 2 * self.model.config.hidden_size

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> list[Tensor]:
        """For each text [tokens, width], in bf16 on the CPU."""
        inputs = self.tokenizer(list(texts), padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        layers = self.model(**inputs.to(self.model.device), output_hidden_states=True).hidden_states
        both = torch.cat([normed(layers[n].float()) for n in (EARLY_LAYER, -1)], dim=-1)
        return [row[kept.bool()].bfloat16().cpu() for row, kept in zip(both, inputs["attention_mask"], strict=True)]


def padded(tokens: Sequence[Tensor], device: torch.device, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
    """Tokens [N, L, width], and which are real [N, L]."""
    batch = pad_sequence(list(tokens), batch_first=True).to(device, dtype)
    return batch, (torch.arange(batch.shape[1]) < torch.tensor([len(row) for row in tokens])[:, None]).to(device)


class Reader(nn.Module):
    """One query for the sentence and one for each actor, in the order in which they are named."""

    def __init__(self, text_width: int, width: int, layers: int) -> None:
        super().__init__()
        self.project, self.neighbours = nn.Linear(text_width, width), nn.Linear(2 * width, width)
        self.queries = nn.Parameter(0.5 * torch.randn(1 + MAX_ACTORS, width))
        self.attentions = nn.ModuleList(SelfAttention(width) for _ in range(layers))
        self.feeds = nn.ModuleList(mlp(width, 2 * width, width) for _ in range(layers))
        self.sentence = nn.ModuleList(nn.Linear(width, len(values)) for values in SENTENCE_LABELS.values())
        self.actor = nn.ModuleList(nn.Linear(width, len(values)) for values in ACTOR_LABELS.values())

    def forward(self, tokens: Tensor, real: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Logits [N, values] for each sentence label, and [N, MAX_ACTORS, values] for each actor label."""
        words = self.project(tokens) * real[..., None]
        words = words + self.neighbours(torch.cat([pad(words, (0, 0, 1, -1)), pad(words, (0, 0, -1, 1))], dim=-1))
        angles = torch.arange(words.shape[1])[:, None] * torch.logspace(0, -2, words.shape[2] // 2)
        words = words + 0.5 * torch.cat([angles.sin(), angles.cos()], dim=1).to(words)
        real = pad(real, (len(self.queries), 0), value=True)
        read = torch.cat([self.queries.expand(len(words), -1, -1), words], dim=1)
        for attention, feed in zip(self.attentions, self.feeds, strict=True):
            read = attention(read, real)
            read = read + feed(normed(read))
        read = normed(read[:, : len(self.queries)])
        actors = read[:, 1:]
        return [head(read[:, 0]).float() for head in self.sentence], [head(actors).float() for head in self.actor]

    def loss(self, tokens: Tensor, real: Tensor, sentence: Tensor, actors: Tensor) -> Tensor:
        """Of a refused sentence only that is learned, and of an absent actor only its absence."""
        of_sentence, of_actors = self(tokens, real)
        supported, present = sentence[:, 0] > 0, actors[..., 0] > 0
        terms = [(of_sentence[0], sentence[:, 0])]
        terms += [(logits[supported], sentence[supported, n]) for n, logits in enumerate(of_sentence) if n]
        terms += [(of_actors[0][supported].flatten(0, 1), actors[supported][..., 0].flatten())]
        terms += [(logits[present], actors[present][:, n]) for n, logits in enumerate(of_actors) if n]
        losses = [cross_entropy(logits, wanted, reduction="sum", label_smoothing=0.02) for logits, wanted in terms]
        return torch.stack(losses).sum() / len(tokens)
