"""The public functions. Their signatures and docstrings are also the command line.

`--help` imports these modules, so each function imports the heavy libraries in its body.
"""
