import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from pipelines.errors import InputError
from pipelines.learning.trainer import Task
from pipelines.skin.model import InputMix, model_of, shipped_model
from pipelines.skin.tiles import find_tiles, read_tile
from pipelines.skin.training.metrics import partial_auc
from pipelines.skin.training.options import SkinOptions
from pipelines.skin.training.trainer import SkinTrainer
from tests.support.skin import (
    imported,
    lesion_rows,
    read_rows,
    write_export,
    write_rows,
    write_tiles,
)


def scored(table, tiles=None, **more):
    task = Task(data=table, options=SkinOptions(), tiles=tiles, **more)
    scores = SkinTrainer().score(task, shipped_model())
    return dict(zip(scores.ids, zip(*scores.columns.values(), strict=True), strict=True))


def scores_of(rows, tmp_path):
    return np.array([row[0] for row in scored(write_rows(tmp_path / "t.csv", rows)).values()])


@pytest.fixture(scope="module")
def real_rows(data):
    return read_rows(data / "skin" / "lesions.csv")


def test_other_patients_and_row_order_change_nothing(tmp_path):
    for seed in (1, 2):
        tiles = write_tiles(tmp_path / "tiles", seed)
    alone = scored(write_rows(tmp_path / "one.csv", lesion_rows(1)), tiles)
    mixed = (lesion_rows(1) + lesion_rows(2)[:13])[::-1]
    together = scored(write_rows(tmp_path / "two.csv", mixed), tiles)
    np.testing.assert_equal({lesion: together[lesion] for lesion in alone}, alone)


def test_ids_alone_are_scored_from_tiles_and_the_rest_are_reported(tmp_path):
    tiles, left_out = write_tiles(tmp_path / "tiles", count=3), []
    (tiles / "S1L0003.jpg").write_bytes(b"not a picture")
    table = write_rows(tmp_path / "ids.csv", [{"isic_id": f"S1L000{n}"} for n in range(1, 5)])

    rows = scored(table, tiles, left_out=left_out.append)
    assert [row[3] for row in rows.values()] == ["tiles", "tiles", "", ""]
    assert [case.line for case in left_out] == [4, 5]
    with pytest.raises(InputError, match="--tiles"):
        scored(table)


def test_a_row_that_loses_only_its_tile_gets_a_note_and_is_not_called_left_out(tmp_path):
    tiles, left_out = write_tiles(tmp_path / "tiles", count=3), []
    (tiles / "S1L0003.jpg").write_bytes(b"not a picture")
    table = write_rows(tmp_path / "t.csv", lesion_rows(count=3))

    rows = scored(table, tiles, left_out=left_out.append)
    score, *_, scored_from, note = rows["S1L0003"]
    assert 0 < score < 1 and "tiles" not in scored_from and "tile is not used" in note
    assert not left_out and not rows["S1L0001"][-1]


def test_the_hospital_lighting_and_diagnosis_play_no_part(real_rows, tmp_path):
    hints = "attribution tbp_tile_type lesion_id iddx_full target tbp_lv_dnn_lesion_confidence"
    blinded = [row | dict.fromkeys(hints.split(), "0") for row in real_rows[:100]]
    assert np.array_equal(scores_of(blinded, tmp_path), scores_of(real_rows[:100], tmp_path))


def test_every_real_lesion_gets_a_score_that_ranks_cancers_high(real_rows, tmp_path):
    scores = scores_of(real_rows, tmp_path)
    truth = np.array([row["target"] == "1" for row in real_rows])
    large = np.array([float(row["clin_size_long_diam_mm"]) >= 2.5 for row in real_rows])
    assert ((scores > 0) & (scores < 1)).all()
    # It was trained on these, so this checks the wiring and is no estimate.
    assert partial_auc(truth[large], scores[large]) > 0.17
    assert np.median(scores[~truth]) == pytest.approx(0.5, abs=0.1)


def test_tiny_measurements_do_not_mean_cancer(real_rows, tmp_path):
    def sized(row, diameter_mm):
        scale = diameter_mm / float(row["clin_size_long_diam_mm"])
        lengths = ("clin_size_long_diam_mm", "tbp_lv_minorAxisMM", "tbp_lv_perimeterMM")
        area = {"tbp_lv_areaMM2": float(row["tbp_lv_areaMM2"]) * scale**2}
        return row | {name: float(row[name]) * scale for name in lengths} | area

    benign = [row for row in real_rows if row["target"] == "0"][:200]
    tiny, small, large = (scores_of([sized(r, mm) for r in benign], tmp_path) for mm in (1, 2.5, 6))
    np.testing.assert_allclose(tiny, small, atol=1e-3)
    assert tiny.mean() < large.mean()


def test_a_tiny_lesion_in_a_tile_does_not_mean_cancer(data):
    def halved(tile):
        surrounded = np.pad(tile, ((64, 64), (64, 64), (0, 0)), "reflect")
        return np.asarray(Image.fromarray(surrounded).resize((128, 128), Image.Resampling.BILINEAR))

    paths, model = find_tiles([data / "skin" / "tiles.zip"]), model_of(shipped_model())
    benign = [row for row in read_rows(data / "skin" / "tiles.csv") if row["target"] == "0"][:100]
    tiles = [read_tile(paths[row["isic_id"].lower()]) for row in benign]
    usual, tiny = (model.network.logits(np.stack(t)) for t in (tiles, list(map(halved, tiles))))
    threshold = model.scales[InputMix.TILES].threshold_logits[0]
    assert (tiny >= threshold).sum() <= (usual >= threshold).sum()
    assert tiny.mean() < usual.mean()


def test_serving_needs_no_package_of_the_train_extra(tmp_path):
    script = (
        "import sys; from tests.support.skin import analysed; analysed(sys.argv[1]);"
        "print({'torch', 'timm', 'onnx'} & set(sys.modules))"
    )
    folder = imported(write_export(tmp_path / "export", count=3))
    done = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, check=True)
    assert done.stdout.strip() == b"set()"


def test_a_bundle_without_its_network_is_not_activated():
    (reason,) = SkinTrainer().why_not_activate(replace(shipped_model(), files={}))
    assert "not a whole skin model" in reason
