"""Denoising a dynamic or gated scan as one scan, with any method for single images."""

from lowpet.frames.joint import JointFrames

__all__ = ["JointFrames"]
