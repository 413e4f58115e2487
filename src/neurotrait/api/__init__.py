"""The public functions. Their signatures and docstrings are also the command line.

`--help` imports these modules, so each function imports what it needs in its body: first its
options, which refuse a bad value at once, and then the libraries that take seconds to load.
"""
