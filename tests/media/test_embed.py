"""Encoders of a few thousand random weights are made here, so these tests download nothing."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import torch
import transformers
from PIL import Image

import ptpattern as pp
from ptpattern.features import embed, pretrained
from tests.media.conftest import chirp, sentences, table_of

ImageProcessor = getattr(transformers, "ViTImageProcessorPil", None) or transformers.ViTImageProcessor  # of 5.0
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(sentences(99)[0]["message"]).split()))]
    convolutions = {"conv_dim": [8], "conv_stride": [200], "conv_kernel": [400], "num_conv_pos_embedding_groups": 2}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        parts = {
            "text": (
                transformers.BertModel(
                    transformers.BertConfig(vocab_size=len(words), max_position_embeddings=12, **TINY)
                ),
                transformers.BertTokenizer({word: number for number, word in enumerate(words)}),
            ),
            "image": (
                transformers.ViTModel(transformers.ViTConfig(image_size=16, patch_size=8, **TINY)),
                ImageProcessor(size={"height": 16, "width": 16}),
            ),
            "sound": (
                transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**convolutions, **TINY)),
                transformers.Wav2Vec2FeatureExtractor(),
            ),
        }
    for kind, (model, processor) in parts.items():
        model.eval().save_pretrained(folder / kind), processor.save_pretrained(folder / kind)
    return folder, parts


@pytest.fixture(autouse=True)
def batches(tmp_path, monkeypatch):
    """Start from an empty cache, and note the size of each batch that a network gets."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    sizes, vectors = [], pretrained.Pretrained.vectors

    def counted(network, cells, device):
        sizes.append(len(cells))
        return vectors(network, cells, device)

    monkeypatch.setattr(pretrained.Pretrained, "vectors", counted)
    return sizes


def classifier(folder, **options):
    return pp.Classifier(pp.Logistic(), [pp.Embed(folder, **options)])


@torch.no_grad()
def test_a_texts_vector_is_the_normalised_mean_of_its_own_tokens(encoders):
    (X, y), (model, tokenizer) = sentences(20), encoders[1]["text"]
    X.loc[0, "message"] = "card lost"
    expected = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0) for text in X["message"]]

    vectors = classifier(encoders[0] / "text").fit(X, y).schema_.encode(X)

    torch.testing.assert_close(vectors, torch.nn.functional.normalize(torch.stack(expected)))


@torch.no_grad()
def test_an_images_vector_is_its_class_token(encoders, photos):
    (X, y), (model, processor) = pp.read_table(photos), encoders[1]["image"]
    expected = model(**processor(list(map(Image.open, X["file"])), return_tensors="pt")).last_hidden_state[:, 0]

    torch.testing.assert_close(classifier(encoders[0] / "image").fit(X, y).schema_.encode(X), expected)


def test_recordings_are_embedded(encoders, recordings):
    X, y = pp.read_table(recordings)

    vectors = classifier(encoders[0] / "sound").fit(X, y).schema_.encode(X)

    assert vectors.shape == (16, 16) and len(vectors.unique(dim=0)) == 16


@pytest.mark.slow
def test_each_content_is_embedded_once_for_all_folds_and_runs(encoders, photos, batches, run):
    options = (
        "model=logistic",
        "select=auto",
        "features=embed",
        f"features.name={encoders[0] / 'image'}",
        "features.batch_size=10",
    )

    first = run("train", *options, "data.path=photos", "output_dir=out")
    shutil.copytree(photos, "renamed")
    Image.new("RGB", (16, 16), "red").save("renamed/lying/0.png")
    run("train", *options, "data.path=renamed", "report=false")

    assert first.status == 0, first.err
    assert batches == [1, 10, 10, 3, 1]
    assert run("predict", "model_path=out", "data.path=renamed").status == 0 and len(batches) == 5


def test_a_file_names_the_encoder_that_is_missing_or_has_changed(encoders, tmp_path, monkeypatch):
    X, y = sentences(20)
    shutil.copytree(encoders[0] / "text", own := tmp_path / "own")
    (fitted := classifier(own).fit(X, y)).save(tmp_path / "model")
    loaded = pp.load(tmp_path / "model")

    np.testing.assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))
    with monkeypatch.context() as patch, pytest.raises(pp.InputError, match="media extra"):
        patch.setattr(pretrained, "find_spec", lambda name: None)
        patch.setattr(embed, "pretrained", pretrained.Pretrained)
        loaded.predict(X.assign(message="help help"))
    (own / "config.json").write_text("{}")
    with pytest.raises(pp.InputError, match="own is missing, or has changed"):
        loaded.predict(X)


def test_code_that_comes_with_an_encoder_is_never_run(encoders, tmp_path):
    shutil.copytree(encoders[0] / "text", own := tmp_path / "own")
    remote = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config", "AutoModel": "mine.Model"}}
    (own / "config.json").write_text(json.dumps(remote))
    (own / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")

    with pytest.raises(pp.InputError, match="code of its own"):
        classifier(own).fit(*sentences(20))

    assert not (tmp_path / "ran").exists()


def test_a_text_that_is_cut_is_cautioned_and_the_wrong_kind_is_refused(encoders):
    X, y = sentences(20)

    with pytest.warns(pp.Caution, match="first 12 tokens"):
        classifier(encoders[0] / "text").fit(X.assign(message=X["message"] + " help" * 20), y)
    with pytest.raises(pp.InputError, match="nothing that it can read"):
        classifier(encoders[0] / "image").fit(X, y)


@pytest.fixture
def sentence_model(encoders, tmp_path):
    from sentence_transformers import SentenceTransformer, models

    with torch.random.fork_rng():
        parts = [
            models.Transformer(str(encoders[0] / "text"), max_seq_length=6),
            models.Pooling(16, "cls"),
            models.Dense(16, 5),
        ]
    model = SentenceTransformer(modules=parts, prompts={"query": "please "}, default_prompt_name="query", device="cpu")
    model.save(str(tmp_path / "sentences"), create_model_card=False)
    return tmp_path / "sentences", model


@pytest.mark.filterwarnings("ignore::ptpattern.Caution", "ignore::DeprecationWarning")
def test_a_sentence_model_has_its_own_pooling_layers_prompt_and_length_or_is_refused(sentence_model):
    (X, y), (folder, model) = sentences(20), sentence_model
    fitted = classifier(folder).fit(X, y)

    expected = model.encode(X["message"].tolist(), normalize_embeddings=True)
    np.testing.assert_allclose(fitted.schema_.encode(X), expected, atol=1e-5)
    (pooling := folder / "1_Pooling" / "config.json").write_text(pooling.read_text().replace("cls", "mean"))
    with pytest.raises(pp.InputError, match="other settings than in training"):
        fitted.predict(X)
    pooling.unlink()
    with pytest.raises(pp.InputError, match="lacks its file 1_Pooling"):
        classifier(folder).fit(X, y)


def test_a_setting_that_is_neither_cached_nor_within_reach_is_refused(encoders, tmp_path, monkeypatch):
    repository = tmp_path / "hub" / "models--maker--text"
    shutil.copytree(encoders[0] / "text", repository / "snapshots" / (commit := "a" * 40))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    with pytest.raises(pp.InputError, match="cannot load the encoder"):
        pretrained.pretrained("maker/text", commit, "text").files()


def test_sound_past_the_networks_window_is_heard(tmp_path):
    config = transformers.ASTConfig(max_length=64, num_mel_bins=32, **TINY)
    transformers.ASTModel(config).save_pretrained(tmp_path / "ast")
    transformers.ASTFeatureExtractor(max_length=64, num_mel_bins=32).save_pretrained(tmp_path / "ast")
    start = np.random.default_rng(0).normal(0, 0.1, 16_000)
    for rises in True, False:
        soundfile.write(tmp_path / f"{rises}.wav", np.append(start, chirp(rises, 0, 16_000)), 16_000)
    X = table_of(*[tmp_path / "True.wav", tmp_path / "False.wav"] * 2)

    vectors = classifier(tmp_path / "ast").fit(X, [0, 1] * 2).schema_.encode(X)

    assert not torch.allclose(vectors[0], vectors[1])


@torch.no_grad()
def test_a_masked_autoencoder_sees_the_whole_image_and_its_processor_may_be_nested(encoders, photos, tmp_path):
    (X, y), processor = pp.read_table(photos), encoders[1]["image"][1]
    model = transformers.ViTMAEModel(transformers.ViTMAEConfig(image_size=16, patch_size=4, **TINY)).eval()
    model.save_pretrained(tmp_path / "mae")
    (tmp_path / "mae" / "processor_config.json").write_text(
        json.dumps({"image_processor": json.loads(processor.to_json_string())})
    )
    model.config.mask_ratio = 0.0
    expected = model(**processor(list(map(Image.open, X["file"])), return_tensors="pt")).last_hidden_state[:, 0]

    torch.testing.assert_close(classifier(tmp_path / "mae").fit(X, y).schema_.encode(X), expected)


@pytest.mark.parametrize(
    "spoil", [lambda content: content[:4096] + bytes(len(content) - 4096), lambda content: b"no database" * 99]
)
def test_a_damaged_cache_changes_no_vector(spoil, encoders, tmp_path):
    X, y = sentences(20)
    expected = classifier(encoders[0] / "text").fit(X, y).schema_.encode(X)
    (file,) = (tmp_path / "cache").rglob("*.sqlite")
    file.write_bytes(spoil(file.read_bytes()))

    torch.testing.assert_close(classifier(encoders[0] / "text").fit(X, y).schema_.encode(X), expected)


def edit_pooling(folder):
    from sentence_transformers import models

    models.Pooling(16, "mean").save(str(folder / "1_Pooling"))


def edit_layer_norm(folder):
    from safetensors.torch import save_file

    save_file(
        {"norm.weight": torch.arange(16.0), "norm.bias": torch.ones(16)}, folder / "2_LayerNorm/model.safetensors"
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("edit", [edit_pooling, edit_layer_norm])
def test_a_refit_uses_the_modules_as_they_were_edited(edit, encoders, tmp_path):
    from sentence_transformers import SentenceTransformer, models

    X, y = sentences(20)
    folder = tmp_path / "sentences"
    parts = [models.Transformer(str(encoders[0] / "text")), models.Pooling(16, "cls"), models.LayerNorm(16)]
    SentenceTransformer(modules=parts, device="cpu").save(str(folder), create_model_card=False)
    classifier(folder).fit(X, y)

    edit(folder)

    expected = SentenceTransformer(str(folder), device="cpu").encode(X["message"].tolist(), normalize_embeddings=True)
    np.testing.assert_allclose(classifier(folder).fit(X, y).schema_.encode(X), expected, atol=1e-5)


SMALL = {"vocab_size": 32, "max_position_embeddings": 14, "pad_token_id": 0, **TINY}
TEXT_NETWORKS = {  # with the tokens that each can take
    "gpt2": (transformers.GPT2Config(**SMALL, bos_token_id=2, eos_token_id=3), 14),
    "bert": (transformers.BertConfig(**SMALL), 14),
    "roberta": (transformers.RobertaConfig(**SMALL), 13),
    "xlm-roberta": (transformers.XLMRobertaConfig(**SMALL | {"pad_token_id": 1}), 12),
    "mpnet": (transformers.MPNetConfig(**SMALL), 12),
    "xlnet": (transformers.XLNetConfig(vocab_size=32, d_model=16, n_layer=1, n_head=2, d_inner=16), 512),
}


@torch.no_grad()
@pytest.mark.filterwarnings("ignore::ptpattern.Caution", "ignore::DeprecationWarning")
@pytest.mark.parametrize("has_modules", [False, True])
@pytest.mark.parametrize("name", TEXT_NETWORKS)
def test_a_text_of_any_length_has_its_own_vector_though_the_tokenizer_pads_left(name, has_modules, encoders, tmp_path):
    from sentence_transformers import SentenceTransformer, models

    config, most = TEXT_NETWORKS[name]
    folder = str(tmp_path / name)
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(folder)
    options = {"padding_side": "left", "model_input_names": ["input_ids", "attention_mask"]}
    tokenizer = transformers.BertTokenizer(encoders[1]["text"][1].get_vocab(), **options)
    tokenizer.save_pretrained(folder)
    if has_modules:
        parts = [models.Transformer(folder), models.Pooling(16)]
        folder += " with modules"
        SentenceTransformer(modules=parts, device="cpu").save(folder, create_model_card=False)
    X, y = sentences(20)
    X.loc[1, "message"] = "card lost"
    X.loc[2, "message"] = "my card is lost " * 10
    tokens = [tokenizer(text, truncation=True, max_length=most, return_tensors="pt") for text in X["message"]]
    expected = torch.stack([model(**each).last_hidden_state[0].mean(0) for each in tokens])

    vectors = classifier(folder).fit(X, y).schema_.encode(X)

    torch.testing.assert_close(vectors, torch.nn.functional.normalize(expected))
