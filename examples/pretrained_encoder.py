"""Decode colour frames with the first stages of an ImageNet ResNet as the encoder.

    pip install ".[neural,minigrid]" transformers
    python examples/pretrained_encoder.py

The weights come from the Hugging Face hub, or from a folder that is given as the first argument.
"""

import sys

import gymnasium as gym
import torch
from transformers import ResNetModel

import bmdp_gym
import decoders

MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])

resnet = ResNetModel.from_pretrained(sys.argv[1] if sys.argv[1:] else "microsoft/resnet-50").eval()


@torch.no_grad()
def encoder(frames):
    """Frozen features, computed once. To train them too, pass a module as `network` instead."""
    pixels = (torch.as_tensor(frames) / 255 - MEAN) / DEVIATION
    maps = resnet.encoder.stages[0](resnet.embedder(pixels.permute(0, 3, 1, 2)))
    return torch.nn.functional.adaptive_max_pool2d(maps, 2).flatten(1).numpy()


env = gym.make(
    "bmdp_gym/MiniGrid-v0", task="MiniGrid-Empty-5x5-v0", distractor="tint", tile_size=4, horizon=50
)
log = bmdp_gym.simulate(env, 100).episodes
abstraction = decoders.decode(log, method="neural", encoder=encoder, effort=0.3)
print(abstraction, abstraction.verdict, sep="\n")

fresh = bmdp_gym.simulate(env, 20, seed=1)
error = decoders.misclassification(fresh.latent_states, abstraction.predict(fresh.observations))
print(f"accuracy on new episodes: {1 - error:.2f}")
