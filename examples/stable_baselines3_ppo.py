"""Train PPO from Stable-Baselines3 on decoded states, and the same on raw contexts.

pip install stable-baselines3
python examples/stable_baselines3_ppo.py
"""

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO

import bmdp_gym
import decoders

N_CONTEXTS, N_STATES, HORIZON = 1_000, 5, 20
DECODING_STEPS, TRAINING_STEPS = 20_000, 10_240


def train(env: gym.Env, steps: int, seed: int) -> PPO:
    # Episodes are short, so the default discount of 0.99 would add nothing but variance.
    return PPO("MlpPolicy", env, gamma=0.9, n_steps=512, batch_size=128, seed=seed).learn(steps)


def compare(seed: int = 0) -> dict[str, float]:
    """The exact value of each policy."""
    keywords = {"n_contexts": N_CONTEXTS, "n_states": N_STATES, "horizon": HORIZON}
    env = gym.make("bmdp_gym/Random-v0", instance_seed=seed, **keywords)
    rollouts = bmdp_gym.simulate(env, DECODING_STEPS // HORIZON, seed=seed)
    abstraction = decoders.decode(rollouts.episodes, N_STATES, seed=seed)

    # The agents have not seen the model. It only scores the action they give each context.
    model, contexts = env.unwrapped.model, np.arange(N_CONTEXTS)

    def value(agent: PPO, observations: np.ndarray) -> float:
        return model.policy_value(agent.predict(observations, deterministic=True)[0], HORIZON)

    decoded = train(bmdp_gym.DecodeObservation(env, abstraction), TRAINING_STEPS, seed)
    raw = train(env, TRAINING_STEPS, seed)
    values = {
        "uniform policy": model.policy_value(None, HORIZON),
        "PPO on decoded states": value(decoded, abstraction.predict(contexts)),
        "PPO on raw contexts": value(raw, contexts),
    }
    raw.learn(DECODING_STEPS, reset_num_timesteps=False)
    values["PPO on raw contexts, given the decoder's steps too"] = value(raw, contexts)
    return values | {"optimal policy": model.optimal_value(HORIZON)}


if __name__ == "__main__":
    for name, value in compare().items():
        print(f"{value:6.2f}  {name}")
