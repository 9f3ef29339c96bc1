"""The GPU's stages for training: raw tensors in, and a backward pass for each."""
