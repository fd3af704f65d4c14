"""Minari datasets: record them, corrupt them, and export decoded copies."""

from bmdp_gym.recording.datasets import corrupt, record

__all__ = ["corrupt", "record"]
