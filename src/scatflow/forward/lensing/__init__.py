"""The embedded weak-lensing simulator, its noise and its distortions."""
