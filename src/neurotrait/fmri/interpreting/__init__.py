"""What a study's map means: its networks, anatomy, functions and stability."""
