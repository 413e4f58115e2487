"""The public functions stay what they are, whatever has been imported."""

import pkgutil

import pytest

import neurotrait


@pytest.mark.parametrize("package", [neurotrait, neurotrait.fmri, neurotrait.eeg])
def test_no_module_has_the_name_of_a_public_function(package):
    """Importing such a module would put it in the function's place."""
    modules = {module.name for module in pkgutil.iter_modules(package.__path__)}
    assert modules & set(package.__all__) <= {"eeg", "fmri"}
