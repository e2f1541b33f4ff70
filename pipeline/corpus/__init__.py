"""The manifest, and the audio and labels that it names."""
