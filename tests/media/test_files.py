import io
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image
from sklearn.feature_extraction.text import TfidfTransformer

import ptpattern as pp
from ptpattern.io.formats import folders
from ptpattern.media.sounds import decoded_sound
from tests.conftest import PUBLIC
from tests.media.conftest import chirp, picture, sentences, table_of


def on_its_side(pixels, file):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(file, exif=exif)


def cut_out(pixels, file):
    Image.fromarray(np.dstack([pixels * (pixels < 255)] * 3 + [255 * (pixels < 255)]).astype(np.uint8)).save(file)


IMAGES = {
    "grey.png": lambda pixels, file: Image.fromarray(pixels).save(file),
    "palette.gif": lambda pixels, file: Image.fromarray(pixels).save(file),
    "deep.png": lambda pixels, file: Image.fromarray(pixels.astype(np.uint16) * 257).save(file),
    "deep.tif": lambda pixels, file: Image.fromarray(pixels.astype(np.uint16) * 257).save(file),
    "cmyk.TIFF": lambda pixels, file: Image.fromarray(pixels).convert("CMYK").save(file),
    "large.bmp": lambda pixels, file: Image.fromarray(pixels.repeat(5, 0).repeat(3, 1)).save(file),
    "turned.png": on_its_side,
    "alpha.png": cut_out,
}


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_as_people_have_it_is_the_clean_one(name, photos, tmp_path):
    schema, pixels = pp.Classifier(pp.KNN(1)).fit(*pp.read_table(photos)).schema_, picture(True, 99)
    IMAGES[name](pixels, tmp_path / name)

    np.testing.assert_allclose(schema.encode(table_of(tmp_path / name)).view(3, 16, 16), [pixels / 255] * 3, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "rate", "change"),
    [
        ("stereo.wav", 8000, lambda wave: np.column_stack([wave, wave / 2])),
        ("fast.wav", 44_100, lambda wave: wave),
        ("padded.flac", 8000, lambda wave: np.pad(wave, (3001, 9000))),
        ("quiet.aiff", 16_000, lambda wave: wave / 8 + 0.01),
    ],
)
def test_a_recording_as_people_have_it_is_the_clean_one(name, rate, change, recordings, tmp_path):
    schema = pp.Classifier(pp.KNN(1)).fit(*pp.read_table(recordings)).schema_
    soundfile.write(tmp_path / name, change(chirp(True, 1, rate)), rate)

    clean, other, rival = schema.encode(table_of(recordings / "up/1.wav", tmp_path / name, recordings / "up/3.wav"))

    assert (clean - other).norm() < (clean - rival).norm() / 10


@pytest.mark.parametrize("packed", [False, True])
def test_litter_and_a_wrapping_folder_change_nothing(packed, photos, tmp_path):
    X, y = pp.read_table(photos)
    shutil.copytree(photos, tmp_path / "download" / "photos")
    for litter in ("photos/.DS_Store", "photos/lying/._0.png", "photos/lying/Thumbs.db", "__MACOSX/photos/up/._1.png"):
        (file := tmp_path / "download" / litter).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"\0\5\26\7")
    path = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "download") if packed else tmp_path / "download"

    found, labels = pp.read_table(path)

    schema = pp.Classifier(pp.KNN(1)).fit(X, y).schema_
    assert labels.tolist() == y.tolist() == ["lying"] * 12 + ["upright"] * 12
    assert schema.encode(found).equal(schema.encode(X))


def huge_png():
    stream = io.BytesIO()
    Image.new("1", (1, 1)).save(stream, "png")
    header = b"IHDR" + struct.pack(">II", 12_000, 9000) + stream.getvalue()[24:29]
    return stream.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + stream.getvalue()[33:]


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("photos/lying/2.png", lambda content: content[:80], "cannot read"),
        ("photos/lying/2.png", lambda content: b"<html>", "cannot read"),
        ("photos/lying/2.png", lambda content: huge_png(), "limit is 80 million pixels"),
        ("sounds/up/3.wav", lambda content: content[:2000], "cut short"),
        ("sounds/up/3.wav", lambda content: b"", "cannot read"),
        ("sounds/up/3.wav", lambda content: content[:24] + struct.pack("<II", 2, 4) + content[32:], "limit is 600 s"),
    ],
)
def test_a_damaged_or_huge_file_is_named(name, damage, words, run, photos, recordings):
    Path(name).write_bytes(damage(Path(name).read_bytes()))

    outcome = run("train", "model=knn", f"data.path={Path(name).parts[0]}")

    assert outcome.status == 2 and name in outcome.err and words in outcome.err


@pytest.mark.slow
def test_a_folder_with_a_test_set_is_trained_tested_and_shown(run, photos):
    for part in ("train", "test"):
        shutil.copytree(photos, f"both/{part}")
    shutil.move("both/test/lying/0.png", "both/test/upright/wrong.png")
    shutil.copytree(photos / "lying", "new")

    outcome = run("train", "model=knn", "data.path=both", "output_dir=out")
    answers = pd.read_csv(io.StringIO(run("predict", "model_path=out", "data.path=new", "explain=1").out))
    checked = run("evaluate", "model_path=out", "data.path=both", "output_dir=checked")

    page = Path("out/report.html").read_text()
    assert (outcome.result()["data"]["rows"], outcome.result()["test"]["errors"]) == (24, 1)
    assert 'alt="">upright/wrong.png' in page and "could not be drawn" not in page
    assert (answers["file"][0], set(answers["prediction"])) == ("new/0.png", {"lying"})
    assert checked.result("checked")["metrics"]["errors"] == 1


def test_a_table_has_files_beside_its_columns_wherever_it_is_read_from(run, recordings):
    X, y = pp.read_table(recordings)
    clips = [str(Path(path).relative_to(recordings)).replace("/", "\\") for path in X["file"]]
    table = pd.DataFrame({"clip": clips, "age": np.arange(16) % 5, "label": y})
    table.assign(clip=table["clip"].mask(table.index == 3)).to_csv(recordings / "index.csv", index=False)

    outcome = run("train", "model=logistic", "data.path=sounds/index.csv", "importance=true", "output_dir=out")

    assert outcome.result()["data"]["media"] == {"clip": "sound"} and outcome.result()["validation"]["errors"] <= 1
    assert pd.read_csv("out/importance.csv")["column"].tolist() == ["clip", "age"]
    assert "could not be drawn" not in Path("out/report.html").read_text()
    table.replace(clips[5], "up/absent.wav").to_csv(recordings / "index.csv", index=False)
    assert "there is no file sounds/up/absent.wav" in run("predict", "model_path=out", "data.path=sounds/index.csv").err


def test_names_of_files_that_are_not_there_still_identify_the_rows(blobs):
    X = pd.DataFrame(blobs[0], columns=list("abcd")).assign(photo=[f"{number}.jpg" for number in range(120)])

    assert "not there" in pp.Classifier().fit(X, blobs[1]).schema_.ignored["photo"]


def test_free_text_is_used_saved_and_explained(tmp_path):
    X, y = sentences(200)
    X["noise"] = np.random.default_rng(0).normal(size=200)
    pp.Classifier(pp.Logistic()).fit(X[:150], y[:150]).save(tmp_path / "model")

    loaded = pp.load(tmp_path / "model")

    reasons, sure = loaded.explain(X[150:153]), loaded.predict_proba(X[150:153]).max(1)
    assert loaded.score(X[150:], y[150:]) == 1
    assert (reasons["message"] > 5 * reasons["noise"].abs()).all()
    np.testing.assert_allclose(reasons.sum(axis=1), np.log(sure / (1 - sure)), atol=1e-4)
    assert np.isfinite(loaded.predict_proba(X[:1].assign(message=None))).all()


def test_the_weights_of_terms_are_scikit_learns_tf_idf():
    X, y = sentences(100)
    fitted = pp.Classifier(pp.KNN()).fit(X, y)
    expected = TfidfTransformer().fit_transform(fitted.schema_.encode(X).numpy()).toarray()
    expected -= expected.mean(0)

    stored = fitted.model_.rows_.numpy()

    np.testing.assert_allclose(stored / np.linalg.norm(stored), expected / np.linalg.norm(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("cell", "role"),
    [
        ("Smith{}, Mr. John Henry", "identifier"),
        ("{} High Street", "identifier"),
        ("where is my card {}", "text"),
        ("我的银行卡还没有到怎么办{}", "text"),
    ],
)
def test_prose_is_text_and_names_are_not(cell, role):
    X = pd.DataFrame({"said": [cell.format(number) for number in range(40)], "age": np.arange(40) % 7})

    assert pp.Classifier().infer_schema(X).fields[0].role == role
    assert pp.Classifier(text=["said"]).infer_schema(X).fields[0].role == "text"


@pytest.mark.parametrize("stream", ["false", "true"])
def test_the_report_shows_mistaken_texts_as_text(stream, run):
    X, y = sentences(100)
    X.assign(label=y).to_csv("train.csv", index=False)
    pd.DataFrame({"message": ["<b>my card lost</b> today"], "label": ["loan"]}).to_csv("test.csv", index=False)

    outcome = run(
        "train",
        "model=logistic",
        "data.path=train.csv",
        "data.test_path=test.csv",
        f"data.stream={stream}",
        "output_dir=out",
    )

    assert outcome.result()["validation"]["accuracy"] == 1
    assert ("&lt;b&gt;my card lost" in Path("out/report.html").read_text()) == (stream == "false")


def test_a_folder_of_texts_is_read_in_any_usual_encoding(tmp_path):
    texts = {"a/1.txt": "utf-8", "a/2.txt": "utf-16", "b/3.txt": "cp1252"}
    for name, encoding in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Le café était très bon, merci.", encoding)

    X, y = pp.read_table(tmp_path)

    assert (set(X["text"]), y.tolist()) == ({"Le café était très bon, merci."}, ["a", "a", "b"])


def test_a_network_gets_the_pixels_as_an_image(photos):
    from torch import nn

    def module(shape, classes):
        return nn.Sequential(
            nn.Conv2d(shape[0], 4, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(4, classes)
        )

    fitted = pp.Classifier(pp.Network(module, epochs=2), [pp.Pixels(8, grey=True)]).fit(*pp.read_table(photos))

    assert (fitted.model_.shape_, [step.key() for step in fitted.features_]) == ([1, 8, 8], ["fill_gaps"])


def test_an_encoder_with_nothing_to_read_and_a_grid_over_one_are_refused(photos):
    X, y = pp.read_table(photos)

    with pytest.raises(pp.InputError, match="nothing that it can read: 'file' is image"):
        pp.Classifier(features=[pp.LogMel()]).fit(X, y)
    with pytest.raises(pp.InputError, match="cannot vary"):
        pp.select_order(pp.Classifier(features=[pp.Pixels()]), X, y, {"features__pixels__size": [4, 8]})


@pytest.mark.slow
@pytest.mark.skipif(not (PUBLIC / "media").exists(), reason="needs ../shared/data/media")
def test_spoken_digits_need_no_download():
    X, y = pp.read_table(PUBLIC / "media" / "spoken_digits.zip")

    assert pp.cross_validate(pp.Logistic(tol=1e-3), X[::2], y[::2], "holdout").metrics["accuracy"] > 0.95


@pytest.mark.parametrize("names", ["Training Testing", "training_set test_set", "seg_train seg_test seg_pred"])
def test_splits_are_known_by_their_usual_names(names, photos, tmp_path):
    for name in names.split():
        shutil.copytree(photos, tmp_path / "all" / name)

    X, y = pp.read_table(tmp_path / "all")

    assert (set(y), {Path(file).parts[-3] for file in X["file"]}) == ({"lying", "upright"}, {names.split()[0]})
    assert folders.test_part(tmp_path / "all").name == names.split()[1]


def test_classes_that_share_their_subfolders_get_a_warning(photos, tmp_path):
    for name in ("monday", "tuesday"):
        shutil.copytree(photos, tmp_path / "all" / name)

    with pytest.warns(pp.Caution, match="If 'lying' and 'upright' are meant"):
        pp.read_table(tmp_path / "all")


@pytest.mark.parametrize("suffix", ["au", "mp3"])
def test_a_recording_that_is_cut_short_is_named(suffix, tmp_path):
    soundfile.write(file := tmp_path / f"cut.{suffix}", np.tile(chirp(True, 0), 10), 8000)
    assert len(decoded_sound(file.read_bytes(), file.name, 8000)) > 20_000

    with pytest.raises(pp.InputError, match=f"cut.{suffix}"):
        decoded_sound(file.read_bytes()[: file.stat().st_size * 6 // 10], file.name, 8000)
