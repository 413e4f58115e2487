"""Atlases: their files, their names, and which parcel each voxel or vertex is in."""
