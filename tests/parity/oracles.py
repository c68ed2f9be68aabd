"""The presets in PyTorch, written from the papers' formulas and not from the preset files.

A model takes weights by name. Called on tokens [batch, time] it returns the logits, and leaves in
`extra` what training adds to the cross-entropy.
"""

import math

import torch
from torch.nn import functional

HEADS, DEPTH = 3, 2


def split(x, heads=HEADS):
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def merge(x):
    return x.transpose(1, 2).flatten(2)


def attend(q, k, v, heads=HEADS, **options):
    q, k, v = (split(x, heads) for x in (q, k, v))
    return merge(functional.scaled_dot_product_attention(q, k, v, **options))


def t5_bucket(distance):
    if distance < 16:
        return max(distance, 0)
    return min(31, 16 + math.floor(16 * math.log(distance / 16) / math.log(128 / 16)))


class Model:
    epsilon = 1e-6

    def __init__(self, weights, training=True):
        self.weights = weights
        self.training = training
        self.extra = 0
        self.updates = {}  # new values that no gradient gives

    def dense(self, name, x):
        y = x @ self.weights[f"{name}.weight"]
        return y + self.weights[f"{name}.bias"] if f"{name}.bias" in self.weights else y

    def norm(self, name, x):
        gain, bias = self.weights[f"{name}.gain"], self.weights[f"{name}.bias"]
        return functional.layer_norm(x, gain.shape, gain, bias, self.epsilon)

    def loss(self, logits, targets, draws):
        return functional.cross_entropy(logits, targets) + self.extra

    def convolve(self, name, x, taps=3):
        kernel = torch.stack([self.weights[f"{name}.tap{age}"] for age in range(taps)], -1).flip(-1)
        padded = functional.pad(x.transpose(1, 2), (taps - 1, 0))
        return functional.conv1d(padded, kernel[:, None, :], groups=len(kernel)).transpose(1, 2)


class Gpt2(Model):
    epsilon = 1e-5

    def __call__(self, tokens):
        x = self.weights["embedding"][tokens] + self.weights["positions"]
        for pair in range(DEPTH):
            block = f"blocks.{2 * pair}"
            q, k, v = (self.dense(f"{block}.{part}", self.norm(block, x)) for part in "qkv")
            x = x + self.dense(f"{block}.out", attend(q, k, v, is_causal=True))
            block = f"blocks.{2 * pair + 1}"
            inner = self.dense(f"{block}.up", self.norm(block, x))
            x = x + self.dense(f"{block}.down", functional.gelu(inner, approximate="tanh"))
        return self.norm("final", x) @ self.weights["embedding"].T


class Fast(Model):
    """With the whole softmax, and 211 rows of pairs."""

    def __call__(self, tokens):
        def normalise(x):
            return functional.rms_norm(x, x.shape[-1:], eps=self.epsilon)

        previous = functional.pad(tokens, (1, -1))
        rows = (tokens + round(211 * 0.618034) * previous + 1) % 223 % 211
        x = self.weights["embedding"][tokens] + self.weights["bigram_table"][rows]
        steps = torch.arange(tokens.shape[1], dtype=x.dtype)
        slopes = 0.5 / 16 ** (torch.arange(HEADS, dtype=x.dtype) / HEADS)
        distance = steps[:, None] - steps
        alibi = (-slopes[:, None, None] * distance).masked_fill(distance < 0, -math.inf)
        for number in range(2 * DEPTH):
            block = f"blocks.{number}"
            y = self.convolve(block, normalise(x))
            if number % 2 == 0:
                q, k, v = (self.dense(f"{block}.{part}", y) for part in "qkv")
                x = x + self.dense(f"{block}.out", attend(q, k, v, attn_mask=alibi))
            else:
                x = x + self.dense(f"{block}.down", self.dense(f"{block}.up", y).relu() ** 2)
        head = self.weights["head"]
        return normalise(x) @ head.T - (torch.arange(len(head), dtype=x.dtype) + 3).log()


class SampledFast(Fast):
    """Importance sampling with one token from each band of ids, given a uniform number for each."""

    def loss(self, logits, targets, draws):
        if not self.training:
            return super().loss(logits, targets, draws)
        vocab, samples = logits.shape[1], len(draws)
        single = samples
        for _ in range(4):
            single = samples / (1 + math.log(vocab / single))
        single = math.ceil(single)
        growing = torch.logspace(0, 1, samples - single + 1, vocab / single, dtype=torch.double)
        edges = torch.cat([torch.arange(single), (single * growing).round().long()])
        sizes = edges.diff()
        assert edges[-1] == vocab and sizes.min() == 1 and sizes.max() > 1

        drawn = edges[:-1] + (draws * sizes).long()
        band = torch.bucketize(targets, edges, right=True) - 1
        scored = drawn.repeat(len(targets), 1).scatter(1, band[:, None], targets[:, None])
        return functional.cross_entropy(logits.gather(1, scored) + sizes.double().log(), band)


class Vanilla(Model):
    activate = staticmethod(functional.relu)

    def embed(self, tokens):
        return self.weights["embedding"][tokens]

    def position_bias(self, length, table="position_table"):
        steps = range(length)
        buckets = torch.tensor([[t5_bucket(t - s) for s in steps] for t in steps])
        future = torch.ones_like(buckets, dtype=torch.bool).triu(1)
        return self.weights[table][:, buckets].masked_fill(future, -math.inf)

    def project(self, name, x):
        return self.dense(name, x)

    def attention(self, block, x, table="position_table"):
        q, k, v = (self.project(f"{block}.{part}", self.norm(block, x)) for part in "qkv")
        bias = self.position_bias(x.shape[1], table)
        return self.dense(f"{block}.out", attend(q, k, v, len(bias), attn_mask=bias, scale=1))

    def two_layers(self, block, x):
        return self.dense(f"{block}.down", self.activate(self.dense(f"{block}.up", x)))

    def feed_forward(self, block, x):
        return self.two_layers(block, self.norm(block, x))

    def layers(self):
        return [self.attention, self.feed_forward] * DEPTH

    def __call__(self, tokens):
        self.extra = 0
        x = self.embed(tokens)
        for number, layer in enumerate(self.layers()):
            x = x + layer(f"blocks.{number}", x)
        logits = self.norm("final", x) / math.sqrt(x.shape[-1]) @ self.weights["embedding"].T
        self.extra = self.extra + 1e-4 * (logits.logsumexp(-1) ** 2).mean()
        return logits


class Rotary(Vanilla):
    def attention(self, block, x):
        def turn(y):
            pairs = torch.complex(*split(y).chunk(2, -1))
            rates = 10000 ** (-torch.arange(pairs.shape[-1]).double() / pairs.shape[-1])
            turned = pairs * torch.exp(1j * torch.outer(torch.arange(y.shape[1]).double(), rates))
            return merge(torch.cat([turned.real, turned.imag], -1))

        q, k, v = (self.dense(f"{block}.{part}", self.norm(block, x)) for part in "qkv")
        return self.dense(f"{block}.out", attend(turn(q), turn(k), v, is_causal=True, scale=1))

    def two_layers(self, block, x):
        gated = functional.silu(self.dense(f"{block}.up", x)) * self.dense(f"{block}.scale", x)
        return self.dense(f"{block}.down", gated)


class PrimerEz(Vanilla):
    def activate(self, x):
        return functional.relu(x) ** 2

    def project(self, name, x):
        return self.convolve(name, self.dense(name, x))


class Primer(PrimerEz):
    def norm(self, name, x):
        centred = x - x.mean(-1, keepdim=True)
        normed = centred / ((x * centred).mean(-1, keepdim=True) + 1e-6).sqrt()
        return normed * self.weights[f"{name}.gain"] + self.weights[f"{name}.bias"]

    def attention(self, block, x):
        k, v = (self.project(f"{block}.{part}", self.norm(block, x)) for part in "kv")
        scores = split(self.dense(f"{block}.q", k)) @ split(k).mT + self.position_bias(x.shape[1])
        gated = scores.softmax(-1) * self.weights[f"{block}.v.gate"]
        return self.dense(f"{block}.out", merge(gated @ split(v)))

    def feed_forward(self, block, x):
        return self.norm(block, self.two_layers(block, x))


class EvolvedTransformer(Vanilla):
    activate = staticmethod(functional.silu)

    def separable(self, name, x, taps):
        depthwise = self.convolve(f"{name}.depthwise", x, taps) + self.weights[f"{name}.shifted"]
        return self.dense(name, depthwise)

    def convolutions(self, block, x):
        left = functional.relu(self.separable(f"{block}.left", self.norm(block, x), 11))
        right = self.separable(f"{block}.right", self.norm(block, x), 7)
        joined = left + functional.pad(right, (0, left.shape[-1] - right.shape[-1]))
        return self.separable(f"{block}.out", self.norm(f"{block}.joined", joined), 7)

    def narrow(self, block, x):
        return self.attention(block, x, "narrow_position_table")

    def layers(self):
        return [self.narrow, self.convolutions, self.attention, self.feed_forward] * 2


class Switch(Vanilla):
    """Each sequence is one group, and the capacity factor is 1, so that tokens are dropped."""

    def experts(self, block, x):
        up, down = (self.weights[f"{block}.{part}.weight"] for part in ("up", "down"))
        normed = self.norm(block, x)
        odds = self.dense(f"{block}.router", normed).softmax(-1)
        chosen = functional.one_hot(odds.argmax(-1), len(up)).double()
        self.extra = self.extra + 0.01 * len(up) * (chosen.mean(1) * odds.mean(1)).sum(-1).mean()
        if self.training:
            admitted = chosen * (chosen.cumsum(1) <= x.shape[1] // len(up))
            assert admitted.sum() < chosen.sum()
            chosen = admitted
        outputs = self.activate(normed[:, None] @ up) @ down
        return torch.einsum("bte,betc->btc", chosen * odds, outputs)

    def layers(self):
        return [self.attention, self.feed_forward, self.attention, self.experts]


class NGrammer(Vanilla):
    def cluster(self, slices):
        centroids = self.weights["ngram.ids.centroids"].detach()
        ids = ((slices.detach()[..., None, :] - centroids) ** 2).sum(-1).argmin(-1)
        chosen = functional.one_hot(ids, centroids.shape[1]).double()
        sums = torch.einsum("bthk,bthd->hkd", chosen, slices.detach())
        means = sums / (chosen.sum((0, 1))[..., None] + 1e-6)
        self.updates["ngram.ids.centroids"] = 0.99 * centroids + 0.01 * means
        return ids, centroids.shape[1]

    def head_norm(self, name, x):
        normed = functional.layer_norm(x, x.shape[-1:], eps=1e-6)
        return normed * self.weights[f"{name}.gain"] + self.weights[f"{name}.bias"]

    def embed(self, tokens):
        slices = super().embed(tokens).unflatten(-1, (HEADS, -1))
        ids, count = self.cluster(slices)
        bigrams = ids + count * functional.pad(ids, (0, 0, 1, -1))
        table = self.weights["ngram.table"]
        rows = table.shape[1]
        primes = [n for n in range(rows + 1, 2 * rows) if all(n % d for d in range(2, n))]
        head = torch.arange(HEADS)
        found = table[head, ((head + 1) * bigrams + head + 1) % torch.tensor(primes[:HEADS]) % rows]
        kept = self.head_norm("ngram.unigram", slices)[..., : -found.shape[-1]]
        return torch.cat([kept, self.head_norm("ngram.bigram", found)], -1).flatten(2)


class TransformerXl(Model):
    epsilon = 1e-5
    MEMORY, EVAL_MEMORY, CLAMP = 200, 170, 100
    CUTS = (20, 45, 70)

    def __init__(self, weights, training=True):
        super().__init__(weights, training)
        self.memories = {}

    def attention(self, block, x):
        length = self.MEMORY if self.training else self.EVAL_MEMORY
        both = torch.cat([self.memories.get(block, x[:, :0]), x], 1)
        self.memories[block] = both[:, -length:].detach()
        keys, width = both.shape[1:]
        distance = torch.arange(keys - x.shape[1], keys)[:, None] - torch.arange(keys)
        hidden = (distance < 0) if self.training else (distance < 0) | (distance >= length)

        steps = torch.arange(keys).clamp(max=keys if self.training else self.CLAMP).double()
        angles = torch.outer(steps, 10000 ** (-torch.arange(0, width, 2).double() / width))
        p = split(self.dense(f"{block}.p", torch.cat([angles.sin(), angles.cos()], -1)[None]))
        q = self.dense(f"{block}.q", x)
        k, v = (split(self.dense(f"{block}.{part}", both)) for part in "kv")
        by_content = split(q + self.weights["content_offset"]) @ k.mT
        by_distance = split(q + self.weights["distance_offset"]) @ p.mT
        by_distance = by_distance.gather(-1, distance.clamp(min=0).expand_as(by_distance))
        scores = (by_content + by_distance).masked_fill(hidden, -math.inf) / math.sqrt(k.shape[-1])
        return self.dense(f"{block}.out", merge(scores.softmax(-1) @ v))

    def embed(self, tokens):
        bands = [self.weights["embedding"][: self.CUTS[0]] @ self.weights["input_projection"]]
        bands += [self.weights[f"embedding{c}"] @ self.weights[f"projection{c}"] for c in (1, 2, 3)]
        table = torch.cat(bands)
        return table[tokens] * math.sqrt(table.shape[1])

    def log_probabilities(self, x):
        def band(table, projection, name):
            logits = x @ self.weights[projection].T @ self.weights[table].T
            return (logits + self.weights[f"{name}.bias"]).log_softmax(-1)

        head = band("embedding", "output_projection", "head")
        words = self.CUTS[0]
        tails = [
            band(f"embedding{c}", f"projection{c}", f"tail{c}") + head[..., words + c - 1, None]
            for c in (1, 2, 3)
        ]
        return torch.cat([head[..., :words], *tails], -1)

    def __call__(self, tokens):
        x = self.embed(tokens)
        for pair in range(DEPTH):
            block = f"blocks.{2 * pair}"
            x = self.norm(block, x + self.attention(block, x))
            block = f"blocks.{2 * pair + 1}"
            inner = functional.relu(self.dense(f"{block}.up", x))
            x = self.norm(block, x + self.dense(f"{block}.down", inner))
        return self.log_probabilities(x)
