"""Every kind of report, in Chromium with no network."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import edfio
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from playwright.sync_api import sync_playwright
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

import neurotrait
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.fmri.preparing.tissue import templates
from neurotrait.reporting import drawing
from neurotrait.reporting.fmri import brain_figure
from neurotrait.simulation import signals

HTML = "</script><img src=x id=ran onerror=alert(1)>"
PARCELS = 436
PLAN = """
[paths]
here = "."

[[step]]
each = { number = [0, 1, 2, 3] }
name = "fmri-{number}"
command = "fmri prepare"
input = "{here}/series-{number}"
participants = "{here}/series-{number}.csv"
atlas = "{here}/atlas.nii.gz"
atlas_names = "{here}/names.csv"

[[step]]
name = "fmri-study"
command = "fmri study"
cohort = "{fmri-0}"
test = ["{fmri-1}", "{fmri-2}", "{fmri-3}"]
target = "group"
permutations = 19
folds = 2
C = 1
gamma = "scale"

[[step]]
name = "eeg"
command = "eeg prepare"
input = "{here}/recordings"
participants = "{here}/recordings.csv"
crop = [0, 6]
window = 6
no_asr = true

[[step]]
name = "eeg-study"
command = "eeg study"
cohort = "{eeg}"
target = "group"
seeds = 2
folds = 2
epochs = 1

[[step]]
name = "eeg-search"
command = "eeg search"
cohort = "{eeg}"
target = "group"
model = "shallow"
trials = 2
epochs = 1
"""
KINDS = ["fmri-0", "fmri-study", "eeg", "eeg-study", "eeg-search", "."]
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("no chromium on PATH (on Debian: apt-get install chromium)")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=OFFLINE, chromium_sandbox=not is_root
        )


def write_atlas(folder, rng):
    """Cut the template's grey matter into parcels around random centres, and name them."""
    grey, _, affine = templates()
    is_grey = grey > 0.4
    voxels = np.argwhere(is_grey)
    centres = rng.choice(voxels, PARCELS, replace=False)
    _, nearest_centre = KDTree(centres).query(voxels)
    atlas = np.zeros(grey.shape, np.int16)
    atlas[is_grey] = 1 + nearest_centre
    nib.Nifti1Image(atlas, affine).to_filename(folder / "atlas.nii.gz")
    labels = range(1, PARCELS + 1)
    names = pd.DataFrame({"index": labels, "name": [f"area {label} {HTML}" for label in labels]})
    names.to_csv(folder / "names.csv", index=False)


def write_people(folder, name, rng):
    """Write a table of 17 people, of whom the last gets no data and so is left out.

    Return the others' file stems, each with whether the person's class has the planted effect.
    """
    table = signals.people(17, rng).assign(group=np.resize([HTML, "control"], 17))
    table.loc[16, "participant_id"] = HTML
    table.to_csv(folder / f"{name}.csv", index=False)
    (folder / name).mkdir()
    return [
        (folder / name / person.participant_id, person.group == HTML)
        for person in table.head(16).itertuples()
    ]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Run a plan with the fMRI paper's numbers of parcels and cohorts, and HTML in its names."""
    folder = tmp_path_factory.mktemp("reports")
    rng = np.random.default_rng(0)
    write_atlas(folder, rng)
    for number in range(4):
        for stem, planted in write_people(folder, f"series-{number}", rng):
            coupling = 0.9 if planted else 0.0
            series = signals.parcel_series(100, PARCELS, range(0, PARCELS, 3), coupling, rng)
            np.save(stem, series)
    for stem, planted in write_people(folder, "recordings", rng):
        rhythm = 1.0 if planted else 0.0
        data = signals.eeg_signals(6, 100, ["O1", "O2"], rhythm, rng)
        channels = [
            edfio.EdfSignal(samples, 100, label=name, physical_dimension="uV")
            for name, samples in zip(SCALP, data, strict=True)
        ]
        edfio.Edf(channels).write(stem.with_suffix(".edf"))
    (folder / "plan.toml").write_text(PLAN)
    neurotrait.run(folder / "plan.toml", out=folder / "out", jobs=1, device="cpu")
    return folder / "out"


@contextmanager
def visit(browser, folder):
    """Open a report with its folds open; fail if it logs, raises or asks for anything."""
    address = (folder / "report.html").as_uri()
    events = []
    with browser.new_context(offline=True, viewport={"width": 1280, "height": 720}) as context:
        page = context.new_page()
        for kind in ("console", "pageerror", "request", "dialog"):
            page.on(kind, lambda event: events.append(getattr(event, "url", event)))
        page.goto(address)
        page.locator("details").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
        yield page
    assert events == [address]


@pytest.fixture
def study_page(browser, reports):
    with visit(browser, reports / "fmri-study") as page:
        yield page


@pytest.fixture
def with_table(browser, reports, tmp_path):
    """Return a folder whose report ends in one more table."""

    def write(rows):
        text = (reports / "eeg" / "report.html").read_text(encoding="utf-8")
        text = text.replace("</main>", f'<table id="added">{rows}</table></main>')
        (tmp_path / "report.html").write_text(text, encoding="utf-8")
        return tmp_path

    return write


def column(table, number):
    """Return the visible texts of a table's column, counted from 1."""
    return table.locator(f"tbody > tr:visible > :nth-child({number})").all_text_contents()


def overhang(page, selector):
    """Return how many pixels the widest of these elements reaches beyond the window."""
    rightmost = "all => Math.max(...all.map(element => element.getBoundingClientRect().right))"
    return page.locator(selector).evaluate_all(rightmost) - page.viewport_size["width"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_report_loads_alone_fits_a_laptop_and_prints(browser, reports, kind):
    with visit(browser, reports / kind) as page:
        assert page.locator("img").evaluate_all("all => all.every(image => image.naturalWidth > 0)")
        assert page.locator("#ran").count() == 0
        assert HTML in page.locator("body").inner_text()
        for width in (1280, 1366):
            page.set_viewport_size({"width": width, "height": 720})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.pdf(format="A4").startswith(b"%PDF")
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 680, "height": 1000})
        assert overhang(page, "table, img") <= 1
        assert page.locator("input:visible, select:visible, canvas:visible").count() == 0


@pytest.mark.parametrize("kind", ["fmri-study", "eeg-study"])
def test_a_verdict_is_in_view_on_a_phone_and_its_tables_are_printed(browser, reports, kind):
    with browser.new_context(offline=True, viewport={"width": 390, "height": 660}) as context:
        page = context.new_page()
        page.goto((reports / kind / "report.html").as_uri())  # with its folds as they come
        assert overhang(page, "header, header *") <= 0
        for selector in ("header .verdict", "h1"):
            box = page.locator(selector).first.bounding_box()
            assert box["y"] + box["height"] <= 660

        page.emulate_media(media="print")
        assert page.locator("header dd").last.is_visible()
        for heading in ("p, result remains", "Specificity"):
            assert page.locator("table", has_text=heading).first.is_visible()


def test_a_report_of_the_papers_size_stays_under_15_mb(reports):
    page = reports / "fmri-study" / "report.html"
    assert page.read_text(encoding="utf-8").count("<option>") == 4
    assert page.stat().st_size < 15_000_000


def test_figures_call_scores_held_out(reports):
    for figure, label in (
        ("fmri-study/figures/overlap.svg", "Held-out score"),
        ("fmri-study/figures/models.svg", "Held-out balanced accuracy"),
    ):
        assert f"<!-- {label} -->" in (reports / figure).read_text(encoding="utf-8")


def test_a_page_without_a_brain_does_not_import_nilearn(reports, tmp_path):
    study = shutil.copytree(reports / "fmri-study", tmp_path / "study")
    (study / "atlas.nii.gz").unlink()
    script = (
        "import sys, neurotrait; neurotrait.report(sys.argv[1]); "
        "assert 'nilearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, study], check=True)
    assert 'id="brain"' not in (study / "report.html").read_text(encoding="utf-8")


def test_the_table_of_all_parcels_sorts_and_filters(study_page):
    fold = study_page.locator("details", has_text=f"All {PARCELS} parcels")
    in_order = [str(label) for label in range(1, PARCELS + 1)]
    assert column(fold, 1) != in_order
    fold.get_by_role("columnheader", name="Parcel", exact=True).click()
    assert column(fold, 1) == in_order
    fold.get_by_role("searchbox").fill("AREA 435")
    assert column(fold, 1) == ["435"]
    assert fold.get_by_role("status").inner_text().startswith(f"1 of {PARCELS} rows")
    fold.get_by_role("searchbox").clear()
    assert column(fold, 1) == in_order


@pytest.mark.parametrize(
    "ordered",
    [
        ["-10", "\N{MINUS SIGN}2", "2e-05", "0.0002", "0.01", "0.9", "999", "1,035"],
        ["9.5% (8.0%)", "9.75% (1.0%)", "55.2% (3.6%)", "100.0% (0.0%)"],
        ["7Networks_LH_2", "7Networks_LH_10", "alpha", "Beta", "sub-9", "sub-10"],
    ],
)
def test_cells_sort_by_value_with_missing_ones_and_the_footer_last(browser, with_table, ordered):
    given = [*ordered[1::2], "n/a", *ordered[::2]]  # every other one, then the rest
    rows = "".join(f"<tr><td>{cell}</td></tr>" for cell in given)
    folder = with_table(f"<tr><th>x</th></tr>{rows}<tfoot><tr><td>0</td></tr></tfoot>")
    with visit(browser, folder) as page:
        table = page.locator("#added")
        for order, expected in (
            ("ascending", [*ordered, "n/a"]),
            ("descending", [*ordered[::-1], "n/a"]),
            (None, given),
        ):
            table.get_by_role("button").press("Enter")
            assert table.locator("td").all_text_contents() == [*expected, "0"]
            assert table.locator("thead th").get_attribute("aria-sort") == order
        assert page.get_by_role("searchbox").count() == 0


def test_a_row_that_spans_columns_follows_the_row_above(browser, with_table):
    rows = "".join(
        f'<tr><td>{n}</td><td>x</td></tr><tr><td colspan="2">note{n}.</td></tr>'
        for n in range(20, 0, -1)
    )
    with visit(browser, with_table(f"<tr><th>n</th><th>x</th></tr>{rows}")) as page:
        table = page.locator("#added")
        table.locator("th").first.click()
        assert column(table, 1)[:4] == ["1", "note1.", "2", "note2."]
        page.get_by_role("searchbox").fill("note7")
        assert column(table, 1) == ["7", "note7."]
        page.emulate_media(media="print")
        assert page.get_by_text("1 of 20 rows").is_visible()


def test_a_wide_table_scrolls_on_screen_and_shrinks_on_paper(browser, with_table):
    folder = with_table(f"<tr>{'<th>Accuracy</th>' * 20}</tr><tr>{'<td>50.0%</td>' * 20}</tr>")
    with visit(browser, folder) as page:
        assert overhang(page, "#added") > 0
        assert page.evaluate("document.documentElement.scrollWidth") == 1280
        page.pdf()
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 680, "height": 1000})
        assert -60 < overhang(page, "#added") <= 1


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="no pdftotext (Debian: poppler-utils)")
def test_a_long_table_prints_its_header_on_every_page_and_its_footer_once(browser, with_table):
    rows = "".join(f"<tr><td>row{n}</td></tr>" for n in range(150))
    folder = with_table(f"<tr><th>Heading</th></tr>{rows}<tfoot><tr><td>Total</td></tr></tfoot>")
    with visit(browser, folder) as page:
        text = subprocess.check_output(["pdftotext", "-", "-"], input=page.pdf()).decode()
    sheets = [sheet for sheet in text.split("\f") if re.search(r"row\d", sheet)]
    assert len(sheets) > 2
    assert all("Heading" in sheet for sheet in sheets)
    assert len(re.findall(r"row\d", text)) == 150
    assert text.count("Total") == 1


def drawn(page):
    """Return the brain view's pixels, once any pending frame is drawn."""
    script = "canvas => new Promise(done => requestAnimationFrame(() => done(canvas.toDataURL())))"
    return page.locator("#brain").evaluate(script)


def test_the_brain_turns_by_keys_and_by_dragging(study_page):
    canvas = study_page.locator("#brain")
    mouse = study_page.mouse
    start = drawn(study_page)
    for there, back in (("ArrowLeft", "ArrowRight"), ("ArrowUp", "ArrowDown")):
        canvas.press(there)
        assert drawn(study_page) != start
        canvas.press(back)
        assert drawn(study_page) == start
    canvas.press("ArrowRight")
    one_step = drawn(study_page)
    canvas.press("ArrowLeft")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    x = round(box["x"] + box["width"]) - 10
    y = round(box["y"]) + 100
    mouse.move(x, y)
    mouse.down()
    mouse.move(x + 26, y)  # as far as a key turns it, and out of the picture
    mouse.up()
    mouse.move(x - 100, y)
    assert drawn(study_page) == one_step


def test_the_brain_names_parcels_and_follows_its_controls(study_page, reports):
    parcels = neurotrait.Study.open(reports / "fmri-study").parcels.set_index("parcel")
    canvas = study_page.locator("#brain")
    label = study_page.locator("#brain-label")
    pictures = set()
    for index, suffix in ((0, ""), (2, "_fmri-2")):
        study_page.locator("#brain-map").select_option(index=index)
        assert label.inner_text().startswith("Drag")
        pictures.add(drawn(study_page))
        for x in (150, 220, 290, 670):
            canvas.hover(position={"x": x, "y": 160})
            number = int(label.inner_text().split()[1])
            parcel = parcels.loc[number]
            score = parcel[f"balanced_accuracy{suffix}"]
            expected = f"Parcel {number} ({parcel['name']}): {score:.1%}"
            if parcel[f"p_fwe{suffix}"] <= 0.05:
                expected += ", significant"
            assert label.inner_text() == expected
    study_page.locator("#brain-only").check()
    assert len(pictures | {drawn(study_page)}) == 3
    assert study_page.locator("#ran").count() == 0


# Machado, Oliveira and Fernandes (2009) at full severity, for linear RGB.
DEFICIENCIES = {
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def as_seen(colours, deficiency):
    """Return the CIELAB values of sRGB colours as this reader sees them."""
    rgb = np.asarray(colours, float)
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    seen = (linear @ np.transpose(DEFICIENCIES[deficiency])).clip(0, 1)
    to_xyz = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    xyz = seen @ np.transpose(to_xyz) / np.sum(to_xyz, 1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("deficiency", DEFICIENCIES)
def test_colour_blind_readers_can_tell_series_scores_and_outlines_apart(deficiency):
    palette = [to_rgb(look.colour) for look in drawing.SERIES] + [to_rgb(drawing.GREY)]
    assert pdist(as_seen(palette, deficiency)).min() > 15
    scale = colormaps[brain_figure.COLOURS](np.linspace(0, 1, 32))[:, :3]
    assert (np.diff(as_seen(scale, deficiency)[:, 0]) > 0).all()
    rows = np.pad(np.zeros((20, 20), int), 10, constant_values=-1)
    for colour in scale:
        pixels = np.tile(colour, (40, 40, 1))
        brain_figure.outline_parcels(pixels, rows)
        assert np.ptp(as_seen(pixels[20], deficiency)[:, 0]) > 35
