"""Small random networks and inputs."""

import numpy as np
import torch

from gmnmt.config import ModelConfig
from gmnmt.constants import END
from gmnmt.graph import Graph
from gmnmt.models.captioning import CaptionModel
from gmnmt.models.encoders import view_of
from gmnmt.models.graph_encoder import GraphEncoder, Memory
from gmnmt.models.translation import TranslationModel

VOCABULARY, FEATURES = 30, 6
VARIANTS = {
    "graph": {},
    "pre-norm": {"norm": "pre", "tie_output": False},
    "rotary": {"rotary": True, "activation": "swiglu"},
    "text": {"encoder": "text"},
    "gated-fusion": {"encoder": "gated-fusion"},
    "selective-attention": {"encoder": "selective-attention"},
    "no-exchange": {"exchange": "none"},
    "all-joined": {"exchange": "full"},
    "shared-weights": {"share_modalities": True},
    "reads-both": {"decoder_reads": "both"},
    "reads-boxes": {"decoder_reads": "boxes"},
    "plug-in": {"encoder": "networks:OwnEncoder"},
    "captioner": {"task": "captioning"},
}


def small_config(**changes):
    return ModelConfig(size=16, feed_forward=24, encoder_layers=2, decoder_layers=2, **changes)


class OwnEncoder(torch.nn.Module):
    """As a user would write one: with no thought of masks, and a state of its own in front."""

    def __init__(self, config, feature_size):
        super().__init__()
        self.text, self.project = GraphEncoder(config), torch.nn.Linear(feature_size, config.size)

    def forward(self, words, batch):
        (text, owners), photo = self.text(words, batch), self.project(batch.nodes.sum(1, True))
        return Memory(torch.cat([text * photo, photo], 1), torch.cat([owners, owners[:, :1]], 1))


def network(config, seed=0):
    torch.manual_seed(seed)
    if config.task == "captioning":
        return CaptionModel(config, VOCABULARY, FEATURES).eval()
    return TranslationModel(config, VOCABULARY, VOCABULARY, True, FEATURES).eval()


def random_ids(rng, most=9):
    return rng.integers(END + 1, VOCABULARY, rng.integers(1, most))


def random_graphs(config, rng, count):
    graphs = []
    for _ in range(count):
        tokens = np.append(random_ids(rng), END)
        nodes = {"boxes": rng.integers(1, 30), "grid": 4}.get(view_of(config), 1)
        if config.task == "translation" and rng.random() < 0.3:
            graphs.append(Graph(tokens))
            continue
        edges = np.argwhere(rng.random((len(tokens), nodes)) < 0.2)
        graphs.append(Graph(tokens, rng.standard_normal((nodes, FEATURES), np.float32), edges))
    return graphs
