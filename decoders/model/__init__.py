"""The latent model: how states move, pay and end. Pure functions on arrays, and one class.

Shapes use S states, A actions, L levels of reward and N positions.
"""
