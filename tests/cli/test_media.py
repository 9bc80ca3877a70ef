"""Text and images, through tiny encoders with random weights, so that nothing is downloaded."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image

from tests.encoders import SIZES, save_bert
from unconfound import InputError, Inputs, PlainKMeans, load, metrics
from unconfound.data.dataset import Dataset
from unconfound.encoding import images
from unconfound.encoding.pretrained import Encoder

TOPICS = [["cat", "dog", "horse"], ["rain", "snow", "wind"], ["red", "blue", "green"]]
IMAGES = "cluster photos --confounder folder -k 3 --out out"


@pytest.fixture
def reviews(run):
    save_bert(["dear", "yo", *np.ravel(TOPICS)])
    rng, topic, site = np.random.default_rng(0), np.arange(150) % 3, np.arange(150) % 2
    texts = [
        " ".join([*[["dear", "yo"][s]] * 6, *rng.choice(TOPICS[t], rng.integers(6, 9))])
        for t, s in zip(topic, site, strict=True)
    ]
    table = pd.DataFrame({"body": texts, "site": site, "topic": topic})
    table.to_csv("in.csv", index=False)
    return table


@pytest.fixture
def photos(run):
    """Three patterns, in a dark folder and a bright one."""
    rng = np.random.default_rng(0)
    patterns = rng.integers(80, size=(3, 8, 8, 3))
    for row in range(60):
        path = Path("photos", ["dark", "bright"][row % 2], f"{row}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((patterns[row % 3] + 150 * (row % 2) + rng.integers(9, size=(8, 8, 3))).astype(np.uint8)).save(
            path
        )
    Path("photos/dark/._0.png").write_bytes(b"left by a Mac")


def pattern_accuracy(path="out/labels.csv"):
    labels = pd.read_csv(path)
    return metrics.accuracy([int(Path(file).stem) % 3 for file in labels.file], labels.cluster)


def test_text_is_found_encoded_cached_and_replayed(run, reviews, monkeypatch):
    line = "cluster in.csv --confounder site --truth topic -k 3 --text-encoder bert --out out --overwrite"
    assert "'body' is read as free text" in run(line).err
    labels = pd.read_csv("out/labels.csv").cluster
    assert metrics.accuracy(reviews.topic, labels) > 0.9

    tokenizer, bert = transformers.AutoTokenizer.from_pretrained("bert"), transformers.AutoModel.from_pretrained("bert")
    alone = bert(**tokenizer(reviews.body[0], return_tensors="pt")).last_hidden_state[0].mean(0).detach().numpy()
    stored = pd.read_parquet("out/pretrained.parquet").iloc[0, 1:].to_numpy(float)
    np.testing.assert_allclose(stored, alone / np.linalg.norm(alone), atol=1e-5)

    with monkeypatch.context() as patch:
        patch.setattr(Encoder, "_loaded", None)  # a second run must not need the network
        run(line)
        reviews.assign(body=reviews.body.mask(reviews.index == 5)).to_csv("blank.csv", index=False)
        assert "-1, in 1 row: '6'" in run(line.replace("in.csv", "blank.csv").replace("out out", "out other")).err
    monkeypatch.setenv("UNCONFOUND_CACHE", "off")
    np.testing.assert_array_equal(load("out").predict(reviews), labels)
    transformers.BertModel(bert.config).save_pretrained("bert")
    assert "has changed since the fit" in run("predict out in.csv --out x.csv", expect=2).err


def test_drifted_texts_are_told_by_their_words(run, reviews):
    run("cluster in.csv --drop site --drop topic --method kmeans -k 3 --text-encoder bert --no-report --out out")
    run("predict out in.csv --out same.csv --report same.html")
    assert "<h1>No change was found" in Path("same.html").read_text("utf-8")
    reviews.assign(body=reviews.body.str.replace("dear", "refund")).to_csv("new.csv", index=False)
    run("predict out new.csv --out labels.csv --report drift.html")
    page = Path("drift.html").read_text("utf-8")
    assert "“refund”</b> went from next to none to 50% of the texts" in page
    assert "“dear”</b> went from 50% to 0.0% of the texts" in page
    assert "body." not in page.partition("<h1>")[2]


@pytest.mark.parametrize("encoder", ["pixels", "vit"])
def test_a_folder_of_images_or_a_column_of_paths(run, photos, encoder):
    torch.manual_seed(0)
    transformers.ViTModel(
        transformers.ViTConfig(image_size=16, patch_size=8, initializer_range=0.2, **SIZES)
    ).save_pretrained("vit")
    run(f"{IMAGES} --image-encoder {encoder} --image-size 8")
    assert pattern_accuracy() > (0.95 if encoder == "pixels" else 0.7)  # random weights blur the patterns
    files = pd.read_csv("out/labels.csv").file
    pd.DataFrame({"file": files, "image": files}).to_csv("photos/list.csv", index=False)
    run("predict out photos/list.csv --out again.csv")
    assert pd.read_csv("again.csv").cluster.equals(pd.read_csv("out/labels.csv").cluster)


def test_an_unreadable_or_oversized_image_is_named(run, photos, monkeypatch):
    Path("photos/dark/2.png").write_bytes(Path("photos/dark/2.png").read_bytes()[:60])
    assert "2.png cannot be read" in run(f"{IMAGES} --image-encoder pixels", expect=2).err
    monkeypatch.setattr(images, "MOST_PIXELS", 50)
    assert "over 50 pixels" in run(f"{IMAGES} --image-encoder pixels", expect=2).err


def test_depth_transparency_and_rotation(tmp_path):
    Image.fromarray(np.full((2, 2), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    turned, exif = Image.fromarray(np.array([[0, 0], [255, 255]], np.uint8)), Image.Exif()
    exif[0x0112] = 3  # upside down
    turned.save(tmp_path / "turned.png", exif=exif)
    found = [images.read_image(tmp_path / f"{name}.png", 2)[0, 0, 0] for name in ("deep", "clear", "turned")]
    assert found == pytest.approx([128 / 255, 1, 1])
    with pytest.raises(InputError, match=r"absent\.png"):
        images.read_image(tmp_path / "absent.png", 2)


def test_a_missing_extra_gives_its_install_command(run, reviews, monkeypatch):
    Path("cells.h5ad").touch()
    for module in ("transformers", "h5py"):
        monkeypatch.setitem(sys.modules, module, None)
    for source, extra in (("in.csv --text-encoder bert", "pretrained"), ("cells.h5ad", "anndata")):
        assert f'pip install ".[{extra}]"' in run(f"cluster {source} --confounder site -k 3 --out out", expect=2).err


def test_an_encoder_that_names_pickled_weights_is_refused(run, reviews):
    Path("bert/model.safetensors.index.json").write_text('{"weight_map": {"pooler.dense.bias": "weights.bin"}}')
    with pytest.raises(InputError, match="pickled"):
        Encoder.named("bert", None)(pd.Series(["cat"]))


def test_a_text_column_outweighs_one_of_noise_and_a_bare_list_is_that_column(run, reviews):
    table = pd.DataFrame({"note": [" ".join(TOPICS[row % 3] * (2 + row % 5)) for row in range(90)]})
    inputs, noise = Inputs(text=["note"], text_encoder="bert"), np.random.default_rng(0).normal(size=90)
    encoding = PlainKMeans(3, inputs=inputs).fit(table.assign(noise=noise)).__fitted__.encoding
    (encoded,) = encoding.transform(Dataset.of(table.assign(noise=noise)), "")
    assert np.linalg.eigvalsh(np.cov(encoded[:, 1:].T, bias=True))[-1] == pytest.approx(2 * encoded[:, 0].var(), 1e-3)
    model = PlainKMeans(3, inputs=inputs).fit(table)
    np.testing.assert_array_equal(model.predict(list(table.note)), model.labels_)
