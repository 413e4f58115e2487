"""The options of `fmri.prepare`: their checks, and what the manifest records of them."""

import inspect
import json
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest

from neurotrait import InputError, fmri
from neurotrait.fmri.preparing.options import FmriPrepareOptions


def options_of(**given):
    arguments = inspect.signature(fmri.prepare).bind("raw", participants="p.tsv", out="c", **given)
    arguments.apply_defaults()
    return FmriPrepareOptions.of(arguments.arguments)


def test_every_argument_is_an_option():
    names = {field.name for field in fields(FmriPrepareOptions)}
    assert names == set(inspect.signature(fmri.prepare).parameters)


def test_importing_the_options_loads_neither_numpy_nor_pandas():
    script = (
        "import sys, neurotrait.fmri.preparing.options\n"
        "assert not {'numpy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"max_dead": 1.5}, "`max_dead` must be between 0 and 1"),
        ({"min_coverage": float("nan")}, "`min_coverage` must be between"),
        ({"drop_volumes": 2.5}, "`drop_volumes` must be a whole number"),
        ({"tr": 2000}, "`tr` must be between 0.05 and 20"),
        ({"censor": 0}, "`censor` must be between"),
        ({"max_fd": "0.5"}, "`max_fd` must be a number"),
        ({"band": (0.1, 0.01)}, "give the lower, then the higher"),
        ({"band": (0.01, 0.1, 0.2)}, "`band` takes 2 values"),
        ({"select": "mb4"}, "select='mb4': write a key"),
        ({"codes": ["sex:1=male", "SEX:1=female"]}, "two meanings"),
        ({"atlas_names": "names.tsv"}, "`atlas_names` needs the `atlas`"),
        ({"jobs": 0}, "`jobs` must be between"),
    ],
)
def test_bad_options_are_refused_before_any_file_is_sought(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        fmri.prepare(tmp_path / "absent", participants="absent.tsv", out=tmp_path / "c", **given)


@pytest.mark.parametrize(
    ("confounds", "names"),
    [
        (None, None),
        ("None", ()),
        ("CSF, trans_*,", ("csf", "trans_*")),
        (["wm-csf", "motion,drift"], ("wm-csf", "motion", "drift")),
    ],
)
def test_confounds_are_text_with_commas_or_a_list(confounds, names):
    assert options_of(confounds=confounds).confound_names == names


@pytest.mark.usefixtures("in_tmp_path")
def test_the_manifest_records_what_earlier_releases_did(tmp_path):
    options = options_of(
        codes="SEX:1=male",
        run=2,
        select="acq=mb4",
        atlas=tmp_path / "atlas.nii",
        confounds=["csf", "Motion"],
        wm_mask="wm.nii",
        band=np.array([0.01, 0.1]),
        drop_volumes=np.int64(4),
        cite="A study",
        jobs=3,
    )
    assert json.loads(json.dumps(options.recorded(), default=str)) == {
        "input": str(tmp_path / "raw"),
        "participants": [str(tmp_path / "p.tsv")],
        "id_column": None,
        "codes": {"sex": {"1": "male"}},
        "select": {"run": "2", "acq": "mb4"},
        "atlas": [str(tmp_path / "atlas.nii")],
        "atlas_names": [],
        "overlap": "first",
        "confounds": "csf,Motion",
        "tissue_masks": {"white_matter": str(tmp_path / "wm.nii")},
        "summary": "eigenvariate",
        "min_coverage": 0.5,
        "max_dead": 0.1,
        "values": None,
        "time_axis": None,
        "variable": None,
        "save_timeseries": False,
        "band": [0.01, 0.1],
        "drop_volumes": 4,
        "censor": None,
        "max_fd": None,
        "tr": None,
    }
    assert options_of().recorded()["codes"] is None
