from dataclasses import replace
from io import BytesIO
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from node.results import wording
from node.results.context import ResultReference
from node.results.drawing.slices import SliceView
from node.results.drawing.text import BLACK, Style
from node.results.encode import encode_findings, warm
from node.results.kinds import ResultKind
from node.results.objects.key_image import key_image_png
from pipelines import codes
from pipelines.findings import (
    Findings,
    KeyImage,
    Measurement,
    Overlay,
    PicturePanel,
    Probability,
    SlicePanel,
)
from pipelines.imaging.grid import Grid, Mask, Volume
from tests.results import scenes

RED = (255, 0, 0)
SIZE = 400


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return scenes.mr_study(tmp_path_factory.mktemp("study"))


@pytest.fixture
def drawn(monkeypatch):
    """Every line of text that is drawn, each checked to lie wholly on its picture."""
    lines, draw = [], Style.draw

    def watched(style, page, x, y, text, **options):
        assert x >= 0 and x + style.width(text) <= page.width + 1, text
        assert y >= -1 and y + style.line_height <= page.height + 1, text
        if style.colour != BLACK or text.startswith("AI"):  # the rest is halo
            lines.append((text, x, y))
        draw(style, page, x, y, text, **options)

    monkeypatch.setattr(Style, "draw", watched)
    return lines


def pages(findings, study, **fields):
    results = encode_findings(findings, scenes.context_of(study, **fields), [ResultKind.KEY_IMAGE])
    return [result.dataset for result in results]


def words(drawn):
    return " ".join(text for text, _, _ in drawn).replace("\u00a0", " ")


def box(pixels):
    """Left, top, right and bottom."""
    rows, columns = np.nonzero(pixels)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
@pytest.mark.parametrize("axes", list(permutations(range(3))))
def test_any_stored_orientation_is_shown_as_radiologists_expect(axes, signs, drawn):
    steps = np.eye(3)[list(axes)] * np.array([5, 2 * signs[0], 1 * signs[1]])[:, None]
    grid = Grid.from_steps((1, 100, 200), steps, -(49.5 * steps[1] + 99.5 * steps[2]))
    points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    # A 40 mm square towards the patient's left, back and head, each by a distance of its own.
    towards = np.array([60, 20, 40]) * (np.arange(3) != axes[0])
    square = (np.abs(points - towards) < 20).all(axis=-1)
    volume = Volume(np.where(square, 0.6, 0.3).astype(np.float32), grid)
    panel = SlicePanel(
        volume=volume, index=0, window=(0, 1), overlays=(Overlay(Mask.of(square, grid), RED),)
    )

    rgb = np.asarray(SliceView(panel, {}).draw(SIZE, SIZE)).astype(int)

    # The letters at the left, right, top and bottom, and the square's offset right and down.
    letters, offset_mm = {0: ("APHF", (20, -40)), 1: ("RLHF", (60, -40)), 2: ("RLAP", (60, 20))}[
        axes[0]
    ]
    marks = [line for line in drawn if len(line[0]) == 1]
    edges = (min(marks, key=lambda m: m[1]), max(marks, key=lambda m: m[1]))
    edges += (min(marks, key=lambda m: m[2]), max(marks, key=lambda m: m[2]))
    assert "".join(mark[0] for mark in edges) == letters
    assert "5 cm" in words(drawn)
    bar = box((rgb[SIZE - 15 : SIZE - 13, SIZE * 6 // 10 :] > 230).all(axis=-1))
    per_mm = (bar[2] - bar[0] - 1) / 50
    expected = SIZE / 2 + (np.tile(offset_mm, 2) + np.array([-20, -20, 20, 20])) * per_mm
    assert box(rgb[..., 0] - rgb[..., 1] > 100) == pytest.approx(expected, abs=3)
    left, top, right, bottom = np.rint(expected).astype(int)
    assert (rgb[top + 6 : bottom - 6, left + 6 : right - 6] == 153).all()


def test_an_oblique_slice_gets_two_letters(drawn):
    half = np.sqrt(0.5)
    grid = Grid.from_steps((1, 9, 9), [[0.6, -0.8, 0], [0, 0, -1], [0.8, 0.6, 0]], (half, 0, 0))
    SliceView(SlicePanel(volume=scenes.noise(grid), index=0), {}).draw(SIZE, SIZE)
    assert {"RA", "LP", "H", "F"} <= {text for text, _, _ in drawn}


def test_a_focus_in_the_corner_stays_whole_and_a_fill_tints_it():
    grid = Grid.axial((1, 300, 300), (1, 1, 1))
    values = np.zeros(grid.shape, dtype=np.float32)
    values[:, 100:, 100:] = 100
    mask = Mask.of(np.ones((1, 30, 30)), grid, (0, 5, 5))
    panel = SlicePanel(
        volume=Volume(values, grid), index=0, focus=mask, overlays=(Overlay(mask, RED, True),)
    )
    rgb = np.asarray(SliceView(panel, {}).draw(SIZE, SIZE)).astype(int)
    left, top, right, bottom = box(rgb[..., 0] - rgb[..., 1] > 50)
    assert min(left, top) > 0
    assert right - left == pytest.approx(bottom - top, abs=1)


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_blank_volume_is_drawn_without_complaint(value, recwarn):
    volume = Volume(np.full(scenes.GRID.shape, value, dtype=np.float32), scenes.GRID)
    picture = SliceView(SlicePanel(volume=volume, index=0), {}).draw(SIZE, SIZE)
    assert picture.getpixel((SIZE // 2, SIZE // 2)) == (0, 0, 0)
    assert len(recwarn) == 0


def test_the_page_says_all_that_the_report_does(study, drawn):
    earlier = (ResultReference(ResultKind.SR, "1.2", "1.2.3", "1.2.3.4"),)
    findings = scenes.findings_on(study.stacks[0])
    (page,) = pages(findings, study, replaces=earlier, replaced_created=scenes.CREATED)

    for expected in (
        "Test analysis",
        findings.summary,
        "Lesion · Left thigh",
        "Volume 1.06 mL",
        "Probability of Lipoma 82% 95% interval 61% to 94%",
        scenes.MODEL.sentence,
        "The headers give no TR.",
        "It touches the fascia.",
        "AI RESEARCH · PHANTOM",
        "This replaces the earlier result of 2026-03-0",
        wording.RESEARCH_NOTICE,
    ):
        assert expected in words(drawn)
    assert "PHANTOM-RESULTS" not in words(drawn)
    assert np.array_equal(Image.open(BytesIO(key_image_png(page))), page.pixel_array)


def test_long_text_many_regions_and_many_columns_are_all_shown(study, drawn):
    (stack,) = study.stacks
    measurements = tuple(
        Measurement(f"m{n}", f"Quantity{n} of some length", n + 0.5, codes.ADC, codes.UM2_PER_S)
        for n in range(14)
    )
    regions = tuple(
        scenes.region(f"Опухоль {n} end", stack, measurements=measurements) for n in range(1, 31)
    )
    findings = scenes.findings_on(stack, regions=regions, summary="word " * 150 + "x" * 200)

    assert len(pages(findings, study)) == 2
    for expected in ("x" * 10, "Quantity13", *(region.label for region in regions)):
        assert expected in words(drawn)
    assert words(drawn).count("13.5 µm²/s") == 30


def test_outlines_of_one_colour_are_numbered_like_their_rows(study, drawn):
    (stack,) = study.stacks
    regions = (scenes.region("Mass", stack), scenes.region("Node", stack))
    overlays = (Overlay(regions[1].mask, RED),)
    key_image = KeyImage(panels=(SlicePanel(volume=stack.load(), index=2, overlays=overlays),))
    pages(Findings(summary="Two.", regions=regions, key_images=(key_image,)), study)
    lines = {text for text, _, _ in drawn}
    assert {"1. Mass", "2. Node", "2"} <= lines
    assert "1" not in lines


def test_a_contact_sheet_shows_every_tile_and_tabulates_overleaf(study, drawn):
    tiles = tuple(
        PicturePanel(np.full((30, 30, 3), (n, 99, 7), dtype=np.uint8), f"Tile {n}")
        for n in range(15)
    )
    regions = tuple(scenes.region(f"Lesion {n}") for n in range(15))
    key_images = (KeyImage(panels=tiles, columns=5),)
    sheet, _ = pages(Findings(summary="Top 15.", regions=regions, key_images=key_images), study)
    rgb = sheet.pixel_array
    assert set(rgb[(rgb[..., 1:] == (99, 7)).all(axis=-1)][:, 0]) >= set(range(15))
    assert "Tile 14" in words(drawn) and "Lesion 14" in words(drawn)


def test_a_label_that_no_font_has_is_replaced_by_its_number(study, drawn):
    warm()
    pages(Findings(summary="One.", regions=(scenes.region("\U00013000"),)), study)
    assert "Region 1" in words(drawn)


@given(st.text("ab Wж\n", max_size=120), st.integers(40, 400))
def test_wrapping_loses_nothing_and_overruns_nothing(text, width):
    style = Style(23)
    lines = style.wrap(text, width)
    assert "".join(lines).replace(" ", "") == "".join(text.split())
    assert all(style.width(line) <= width for line in lines)


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (364.81, codes.MILLILITRE, "365 mL"),
        (0.004, codes.MILLILITRE, "<0.01 mL"),
        (0.001234, codes.MM2_PER_S, "0.00123 mm²/s"),
        (-0.04, codes.HOUNSFIELD_UNIT, "0.0 HU"),
        (3.24, codes.PERCENT, "3.2%"),
        (12, codes.NO_UNITS, "12"),
        (np.nan, codes.PERCENT, "not measured"),
    ],
)
def test_numbers_are_rounded_for_reading(value, unit, text):
    measurement = Measurement("key", "Label", value, codes.VOLUME, unit)
    assert wording.measurement_text(measurement).replace("\u00a0", " ") == text


def test_a_probability_never_reads_as_certain():
    probability = Probability("key", scenes.LIPOMA, 0.9991, (0.002, 1.0))
    text = wording.probability_text(probability)
    assert text == "over 99% (95% interval under 1% to over 99%)"
    assert wording.probability_text(replace(probability, value=0.5, interval=None)) == "50%"
