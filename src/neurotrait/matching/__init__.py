"""Pairing the people of two classes so that the classes are alike."""
