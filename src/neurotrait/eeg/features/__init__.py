"""What the EEG models see of each person's recordings."""
