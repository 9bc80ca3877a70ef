"""Text and its encoders."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

import unconfound
from tests.users.made_up import (
    BATCH,
    BY_ID,
    IDS,
    KIND,
    N_ROWS,
    SITE,
    assert_planted,
    cluster,
    command,
    labelled,
    names_the_cause,
    read_labels,
)
from unconfound.encoding.encoder_files import fingerprint
from unconfound.encoding.media import Media
from unconfound.encoding.pretrained import Encoder

WORDS = [["oak", "elm", "ash"], ["tin", "lead", "zinc"], ["rye", "oat", "corn"]]


def write_encoder(pooling, dense=False):
    """A sentence-transformers folder with small random weights. Returns the vectors that it defines for some texts."""
    vocabulary, width = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "east", "west", *np.ravel(WORDS)], 32
    sizes = {"hidden_size": width, "intermediate_size": width, "num_hidden_layers": 1, "num_attention_heads": 2}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **sizes)).eval()
        layer = torch.nn.Linear(width, 8)
    network.save_pretrained("encoder")
    Path("encoder/vocab.txt").write_text("\n".join(vocabulary))
    settings = {"Pooling": pooling}
    if dense:
        activation = "torch.nn.modules.activation.Tanh"
        settings["Dense"] = {"in_features": width, "out_features": 8, "bias": True, "activation_function": activation}
    modules = [{"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"}]
    for number, (kind, config) in enumerate(settings.items(), 1):
        path = f"{number}_{kind}"
        Path("encoder", path).mkdir()
        Path("encoder", path, "config.json").write_text(json.dumps(config))
        modules += [{"idx": number, "name": str(number), "path": path, "type": f"sentence_transformers.models.{kind}"}]
    Path("encoder/modules.json").write_text(json.dumps(modules))
    if dense:
        save_file(layer.state_dict(prefix="linear."), "encoder/2_Dense/model.safetensors")
    takes_first = pooling.get("pooling_mode") == "cls" or pooling.get("pooling_mode_cls_token")

    @torch.no_grad()
    def vectors(texts):
        tokens = transformers.AutoTokenizer.from_pretrained("encoder")(list(texts), return_tensors="pt")
        states = network(**tokens).last_hidden_state
        pooled = states[:, 0] if takes_first else states.mean(1)
        return (layer(pooled).tanh() if dense else pooled).numpy()

    return vectors


def reviews():
    """Texts of one length, in which the cluster sets the subject and the batch sets the opening."""
    rng = np.random.default_rng(8)
    subjects = [" ".join(rng.permutation(WORDS[kind] * 3)) for kind in KIND]
    texts = [f"{batch} " * 8 + subject for batch, subject in zip(BATCH, subjects, strict=True)]
    return labelled(pd.DataFrame({"review": texts}))


MEAN_POOLING = {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": True}


@pytest.mark.parametrize(
    ("pooling", "dense"),
    [
        ({"word_embedding_dimension": 32, "pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, False),
        ({"embedding_dimension": 32, "pooling_mode": "cls"}, False),
        (MEAN_POOLING, True),
    ],
    ids=["control", "cls", "dense"],
)
def test_sentence_transformers_folder(pooling, dense):
    """An encoder's folder asks for the first token, or ends in a Dense module: the features are those it defines."""
    expected = write_encoder(pooling, dense)(reviews()["review"])
    reviews().to_csv("in.csv", index=False)
    run = cluster("in.csv", *BY_ID, "--text-encoder", "encoder")
    assert run.returncode == 0, run.stderr
    found = pd.read_parquet("out/pretrained.parquet").set_index("id").loc[IDS].to_numpy()
    assert found.shape == expected.shape
    cosine = ((found * expected).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(expected, axis=1)).min()
    assert cosine > 0.999, f"the features have a cosine of {cosine:.2f} with the encoder's own"


@pytest.mark.parametrize("step", ["control", "cluster", "predict"])
def test_one_empty_text(step):
    """One review of many is empty: the others get their clusters, and that row gets -1."""
    write_encoder(MEAN_POOLING)
    reviews().to_csv("full.csv", index=False)
    reviews().assign(review=lambda frame: frame["review"].mask(frame.index == 17)).to_csv("holed.csv", index=False)
    run = cluster("holed.csv" if step == "cluster" else "full.csv", *BY_ID, "--text-encoder", "encoder")
    if step == "predict":
        run = command("predict", "out", "holed.csv", *BY_ID, "--out", "again.csv")
    assert run.returncode == 0, run.stderr
    labels = read_labels("again.csv" if step == "predict" else "out/labels.csv")
    assert (labels[IDS[17]] == "-1") == (step != "control")
    assert_planted(labels[np.delete(IDS, 17)], np.delete(KIND, 17))


def test_a_default_prompt_and_last_token_pooling_are_followed():
    write_encoder({"embedding_dimension": 32, "pooling_mode": "lasttoken"})
    settings = {"prompts": {"topic": "west "}, "default_prompt_name": "topic"}
    Path("encoder/config_sentence_transformers.json").write_text(json.dumps(settings))
    tokens = transformers.AutoTokenizer.from_pretrained("encoder")("west oak tin", return_tensors="pt")
    last = transformers.AutoModel.from_pretrained("encoder")(**tokens).last_hidden_state[0, -1].detach().numpy()
    found = Encoder.named("encoder", None)(pd.Series(["oak tin", "rye rye rye rye"]))[0]
    np.testing.assert_allclose(found, last / np.linalg.norm(last), atol=1e-5)


def test_an_encoder_of_format_version_1_keeps_its_own_pooling():
    write_encoder(MEAN_POOLING, dense=True)
    stored = Encoder(str(Path("encoder").resolve()), fingerprint(Path("encoder"), with_modules=False), "mean", None)
    assert stored(pd.Series(["oak"])).shape == (1, 32)
    assert Encoder.named("encoder", None)(pd.Series(["oak"])).shape == (1, 8)


def test_a_module_with_pickled_weights_is_refused():
    write_encoder(MEAN_POOLING, dense=True)
    Path("encoder/2_Dense/model.safetensors").rename("encoder/2_Dense/pytorch_model.bin")
    with pytest.raises(unconfound.InputError, match="pickled"):
        Encoder.named("encoder", None)(pd.Series(["oak"]))


@pytest.mark.parametrize(("language", "is_warned"), [("en", True), ("[de, en]", False), ("multilingual", False)])
def test_text_in_a_language_that_the_encoder_lacks(language, is_warned):
    write_encoder(MEAN_POOLING)
    Path("encoder/README.md").write_text(f"---\nlanguage: {language}\n---\n")
    german = [f"Das Essen war sehr gut und der Kellner freundlich, {row} oak" for row in range(N_ROWS)]
    reviews().assign(review=lambda frame: frame["review"].where(SITE == 0, german)).to_csv("in.csv", index=False)
    run = cluster("in.csv", *BY_ID, "--text-encoder", "encoder")
    assert names_the_cause(run, "'de'.*multilingual") == is_warned


def test_a_timm_encoder_names_its_extra(monkeypatch):
    write_encoder(MEAN_POOLING)
    Path("encoder/config.json").write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": {"mean": [0.5]}}))
    Image.new("RGB", (8, 8)).save("photo.png")
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(unconfound.InputError, match=r"pip install ..\[timm\]"):
        Encoder.named("encoder", 8)(pd.Series(["photo.png"]))


@pytest.mark.parametrize(
    ("n_german", "flags", "chosen"),
    [(2, [], "all-MiniLM"), (60, [], "multilingual"), (60, ["--text-encoder", "mine"], "mine")],
)
def test_the_encoder_is_chosen_by_the_languages_unless_it_is_named(n_german, flags, chosen, monkeypatch):
    texts = [f"The food was very good and the waiter was friendly, {row} oak" for row in range(N_ROWS)]
    texts[:n_german] = [f"Das Essen war sehr gut und der Kellner freundlich, {row} elm" for row in range(n_german)]
    reviews().assign(review=texts).to_csv("in.csv", index=False)
    assert chosen in command("cluster", "in.csv", *BY_ID, *flags, "--dry-run").stdout
    monkeypatch.setattr(Encoder, "named", lambda name, size: Encoder(name, "0", "mean", size))
    monkeypatch.setattr(Encoder, "__call__", lambda _, items: np.eye(3)[KIND])
    run = cluster("in.csv", *BY_ID, *flags)
    assert run.returncode == 0, run.stderr
    assert not names_the_cause(run, "language")
    assert chosen in unconfound.load("out").__fitted__.encoding.blocks(Media)[0].encoder.name


TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
TINY_VISION = TINY | {"image_size": 32, "patch_size": 8}


def vector_of_an_image(folder):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (32, 32, 3), np.uint8)).save("photo.png")
    return Encoder.named(folder, 32)(pd.Series(["photo.png"]))


def test_a_masked_autoencoder_gives_an_image_the_same_vector_each_time(monkeypatch):
    monkeypatch.setenv("UNCONFOUND_CACHE", "off")
    transformers.ViTMAEModel(transformers.ViTMAEConfig(**TINY_VISION)).save_pretrained("encoder")
    np.testing.assert_allclose(vector_of_an_image("encoder"), vector_of_an_image("encoder"), atol=1e-5)


def test_the_image_settings_are_those_of_the_encoder_wherever_it_keeps_them():
    network = transformers.CLIPVisionModel(transformers.CLIPVisionConfig(**TINY_VISION))
    neutral = {"image_mean": [0.0] * 3, "image_std": [1.0] * 3}
    settings = {
        "alone/preprocessor_config.json": neutral,
        "nested/processor_config.json": {"image_processor": neutral},
        "off/preprocessor_config.json": {"do_normalize": False, "image_mean": [0.4] * 3},
        "usual/preprocessor_config.json": {},
    }
    for path, content in settings.items():
        network.save_pretrained(Path(path).parent)
        Path(path).write_text(json.dumps(content))
    alone, nested, off, usual = map(vector_of_an_image, ("alone", "nested", "off", "usual"))
    np.testing.assert_allclose([nested, off], [alone, alone], atol=1e-5)
    assert not np.allclose(usual, alone, atol=1e-3)
