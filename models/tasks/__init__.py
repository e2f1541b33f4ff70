"""What differs between locating one talker and locating several sounds with classes.

The loader, the training loop and inference are the same for both, and ask a `Task` for the rest.
Nothing here imports torch.
"""
