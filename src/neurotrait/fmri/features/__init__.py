"""What the fMRI models see of each person's connectome."""
