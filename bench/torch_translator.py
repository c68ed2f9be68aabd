"""`nn.Transformer`, without the biases, norms and dropout that the paper's model does not have."""

import argparse

import torch
from torch import Tensor, nn
from torch.nn import functional

DROPOUT = 0.1
SMOOTHING = 0.1


class Translator(nn.Module):
    """Gives the mean loss. Its source is the targets, as only the shapes matter here."""

    def __init__(self, shape: argparse.Namespace) -> None:
        super().__init__()
        self.embedding = nn.Embedding(shape.vocab, shape.width)
        nn.init.normal_(self.embedding.weight, std=shape.width**-0.5)
        rates = 10000 ** (-torch.arange(0, shape.width, 2) / shape.width)
        angles = torch.arange(shape.context)[:, None] * rates
        self.places = torch.cat([angles.sin(), angles.cos()], -1)
        self.future = nn.Transformer.generate_square_subsequent_mask(shape.context)
        self.stacks = nn.Transformer(
            *(shape.width, shape.heads, shape.depth, shape.depth, shape.hidden, DROPOUT),
            batch_first=True,
        )
        for stack in (self.stacks.encoder, self.stacks.decoder):
            stack.norm = None
            for layer in stack.layers:
                layer.dropout = nn.Identity()
        for module in self.stacks.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0
                module.register_parameter("in_proj_bias", None)
                module.out_proj.register_parameter("bias", None)

    def embed(self, ids: Tensor) -> Tensor:
        scaled = self.embedding(ids) * self.embedding.embedding_dim**0.5
        return functional.dropout(scaled + self.places, DROPOUT)

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        x = self.stacks(
            self.embed(targets), self.embed(tokens), tgt_mask=self.future, tgt_is_causal=True
        )
        logits = functional.linear(x, self.embedding.weight).flatten(0, 1)
        return functional.cross_entropy(logits, targets.flatten(), label_smoothing=SMOOTHING)
