"""From a corpus to a store: plan the planes, survey the audio and compute the blocks."""
