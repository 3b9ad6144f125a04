"""A pretrained network from Hugging Face or a folder, through transformers. No code of its makers is ever run."""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ptpattern.errors import InputError, caution, described, listing
from ptpattern.features.sentence_models import defining_files, needs_own_code
from ptpattern.media.files import read_bytes
from ptpattern.media.images import WHITEST, decoded_image, in_8_bits
from ptpattern.media.sounds import decoded_sound
from ptpattern.runtime import CPU
from ptpattern.runtime.process import seeded_defaults

_CLIP_SECONDS = 30  # the longest clip of sound that a network gets at once
_MOST_TOKENS = 512  # for a network that states no limit
_PADDING_SIDE = "right"  # so that a token has the same position in any batch


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Turn a missing extra, or an error in loading the network `name`, into a refusal."""
    if not find_spec("transformers"):
        remedy = "Install it: pip install '.[media]' in the ptpattern folder."
        raise InputError(f"the encoder {name} needs the media extra. {remedy}")
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise needs_own_code(name) from error
        remedy = "Check its name or folder, and the network. Its weights must be safetensors."
        raise InputError(f"cannot load the encoder {name} ({described(error)[:200]}). {remedy}") from error


def revision_of(name: str, wanted: str | None) -> str:
    """Return the commit on the hub, or a checksum of a folder's configuration and weights."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        files = sorted(file for file in folder.iterdir() if file.suffix in (".json", ".safetensors", ".txt", ".model"))
        return _checksum(tuple((file, file.stat().st_mtime_ns) for file in files))
    with _loading(name):
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(name, "config.json", revision=wanted)).parent.name


@lru_cache
def _checksum(files: tuple[tuple[Path, int], ...]) -> str:
    """Return one checksum of some files. Each comes with its modification time, which is only a cache key."""
    total = hashlib.sha256()
    for file, _ in files:
        with file.open("rb") as content:
            total.update(hashlib.file_digest(content, "sha256").digest())
    return f"sha256:{total.hexdigest()}"


def _position_limit(network: torch.nn.Module) -> int:
    """Return the most tokens that a network takes, if its positions start after its padding index; else no limit.

    RoBERTa and MPNet number their positions so. Their configuration counts the unused positions too, and their
    tokenizer need not state a limit.
    """
    for name, table in network.named_modules():
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
            return len(table.weight) - table.padding_idx - 1
    return sys.maxsize


class Recipe(NamedTuple):
    """The settings, fixed in training, by which a network's vectors are made.

    Its repr is part of the name of the `VectorCache`, so renaming the class or a field empties that cache.
    """

    # False for older model files. Their clips last up to 30 s whatever the network's own limit, and their texts are
    # pooled by `Pretrained`, and not by sentence-transformers.
    is_current: bool = True
    modules: tuple[tuple[str, str], ...] = ()  # sentence-transformers' files for the model, with their checksums
    white: int = WHITEST  # the value that counts as white in images of 16 bits


@lru_cache(2)
def pretrained(name: str, revision: str, kind: str, recipe: Recipe = Recipe()) -> "Pretrained":  # noqa: B008
    """Return a `Pretrained`. The last two stay in memory, for the next block of rows."""
    return Pretrained(name, revision, kind, recipe)


@dataclass(frozen=True)
class Pretrained:
    """One revision of a network, for one `kind` of cell: "image", "sound" or "text". It is loaded on first use."""

    name: str
    revision: str
    kind: str
    recipe: Recipe

    @property
    def _is_local(self) -> bool:
        return self.revision.startswith("sha256:")

    def _load(self, load: Callable[..., Any], **options: Any) -> Any:
        """Call a loader on this revision, quietly and on the CPU, without letting it run remote code."""
        with _loading(self.name):
            import transformers

            log = transformers.logging
            name_or_path = Path(self.name).expanduser() if self._is_local else self.name
            verbosity = log.get_verbosity()
            has_bars = log.is_progress_bar_enabled()
            log.set_verbosity_error()
            log.disable_progress_bar()
            try:
                pinned = {"local_files_only": True} if self._is_local else {"revision": self.revision}
                with seeded_defaults(0, CPU), torch.inference_mode(False), torch.device("cpu"):
                    return load(str(name_or_path), trust_remote_code=False, **pinned, **options)
            finally:
                log.set_verbosity(verbosity)
                if has_bars:
                    log.enable_progress_bar()

    def _load_auto_class(self, class_name: str, **options: Any) -> Any:
        with _loading(self.name):
            import transformers
        return self._load(getattr(transformers, class_name).from_pretrained, **options)

    def _file(self, name: str) -> Path | None:
        """Return one of the network's files, or None if it is known to have none of that name."""
        if self._is_local:
            file = Path(self.name).expanduser() / name
            return file if file.is_file() else None
        with _loading(self.name):
            from huggingface_hub import hf_hub_download, try_to_load_from_cache
            from huggingface_hub.errors import RemoteEntryNotFoundError

            cached = try_to_load_from_cache(self.name, name, revision=self.revision)
            if cached:
                return Path(cached) if isinstance(cached, str) else None
            try:
                return Path(hf_hub_download(self.name, name, revision=self.revision))
            except RemoteEntryNotFoundError:
                return None

    def files(self) -> dict[str, str]:
        """Return the checksums of the network's sentence-transformers files, by their names."""
        return defining_files(self.name, self._file)

    def reads(self) -> bool:
        """Say whether the network takes this `kind` of cell, going by its main input.

        A network with two towers, such as CLIP, reads both texts and images.
        """
        config = self._load_auto_class("AutoConfig")
        if hasattr(config, "text_config") and hasattr(config, "vision_config"):
            return self.kind != "sound"
        with _loading(self.name):
            from transformers import MODEL_MAPPING

            model: Any = MODEL_MAPPING[type(config)]
        main_input = (model[0] if isinstance(model, tuple) else model).main_input_name
        if main_input in ("input_values", "input_features") or hasattr(config, "num_mel_bins"):
            return self.kind == "sound"
        return self.kind == ("image" if main_input == "pixel_values" else "text")

    @cached_property
    def network(self) -> Any:
        if self.recipe.modules:
            with _loading(self.name):
                from sentence_transformers import SentenceTransformer
            weight_options = {"use_safetensors": True, "dtype": torch.float32}
            model = self._load(SentenceTransformer, device="cpu", model_kwargs=weight_options)
            model.tokenizer.padding_side = _PADDING_SIDE
            if not 0 < model.max_seq_length <= _position_limit(model):  # XLNet's may be -1, for no limit
                model.max_seq_length = _position_limit(model)
            return model.eval()
        model, info = self._load_auto_class(
            "AutoModel", use_safetensors=True, output_loading_info=True, dtype=torch.float32
        )
        missing = [key for key in info["missing_keys"] if "pooler" not in key and "masked_spec" not in key]
        if missing:
            raise InputError(
                f"the encoder {self.name} lacks the weights {listing(sorted(missing), 3)}. Choose another."
            )
        model.config.mask_ratio = 0.0  # a masked autoencoder would hide most of each image, at random
        tower = getattr(model, "text_model" if self.kind == "text" else "vision_model", model)
        return (model.get_encoder() if model.config.is_encoder_decoder else tower).eval()

    @cached_property
    def processor(self) -> Any:
        class_names = {"text": "AutoTokenizer", "image": "AutoImageProcessor", "sound": "AutoFeatureExtractor"}
        return self._load_auto_class(class_names[self.kind])

    @cached_property
    def _takes_first_token(self) -> bool:
        """Whether a text's vector is that of its first token.

        The pooling is read here only for older model files. For newer ones, sentence-transformers does the pooling.
        """
        file = None if self.recipe.is_current else self._file("1_Pooling/config.json")
        return bool(file and json.loads(file.read_bytes()).get("pooling_mode_cls_token"))

    def _hidden_states(self, device: torch.device, **inputs: Tensor) -> Tensor:
        network = self.network.to(device)
        with torch.inference_mode(), seeded_defaults(0, device):
            return network(**{name: value.to(device) for name, value in inputs.items()}).last_hidden_state.cpu()

    def vectors(self, cells: Sequence[str], device: torch.device) -> np.ndarray:
        """Encode one batch. Each file is decoded and shrunk before the next is read."""
        if self.kind == "text":
            return self._of_texts(cells, device).numpy()
        if self.kind == "sound":
            return np.stack([self._of_sound(path, device).numpy() for path in cells])
        images = (in_8_bits(decoded_image(read_bytes(path), path), self.recipe.white) for path in cells)
        pixels = [self.processor(images=image, return_tensors="pt")["pixel_values"] for image in images]
        batches = [torch.cat(pixels)] if len({each.shape for each in pixels}) == 1 else pixels
        return torch.cat([self._pooled(self._hidden_states(device, pixel_values=each)) for each in batches]).numpy()

    def _pooled(self, states: Tensor) -> Tensor:
        """Take the class token of a network that has one, and otherwise the mean over the positions."""
        if states.ndim == 4:
            return states.mean((2, 3))
        has_token = any(name.endswith(("cls_token", "class_embedding")) for name, _ in self.network.named_parameters())
        return states[:, 0] if has_token else states.mean(1)

    def _of_texts(self, texts: Sequence[str], device: torch.device) -> Tensor:
        if self.recipe.modules:
            model = self.network.to(device)
            max_tokens = self.network.max_seq_length
            token_ids = model.tokenizer(list(texts), truncation=True, max_length=max_tokens + 1)["input_ids"]
            if max(map(len, token_ids)) > max_tokens:
                self._caution_of_length(max_tokens)
            options = {"normalize_embeddings": True, "convert_to_tensor": True, "show_progress_bar": False}
            return model.encode(list(texts), batch_size=len(texts), **options).cpu()
        tokenizer = self.processor
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.padding_side = _PADDING_SIDE
        stated_limit = getattr(self.network.config, "max_position_embeddings", -1)  # XLNet gives -1 for no limit
        config_limit = stated_limit if stated_limit > 0 else _MOST_TOKENS
        max_tokens = min(tokenizer.model_max_length, config_limit, _position_limit(self.network))
        tokens = tokenizer(list(texts), padding=True, truncation=True, max_length=max_tokens, return_tensors="pt")
        mask = tokens["attention_mask"][:, :, None]
        if mask.shape[1] == max_tokens:
            self._caution_of_length(max_tokens)
        states = self._hidden_states(device, **tokens)
        pooled = states[:, 0] if self._takes_first_token else (states * mask).sum(1) / mask.sum(1).clamp(min=1)
        return torch.nn.functional.normalize(pooled)

    def _caution_of_length(self, max_tokens: int) -> None:
        caution(f"the encoder {self.name} reads only the first {max_tokens} tokens of a text, and some have more.")

    def _clip_length(self) -> int:
        """Return the most samples that the network takes at once. AST states its limit in frames of 10 ms."""
        processor = self.processor
        frames = getattr(processor, "max_length", None) if hasattr(processor, "num_mel_bins") else None
        stated_limits = [getattr(processor, "n_samples", None), frames and frames * processor.sampling_rate // 100]
        limits = [_CLIP_SECONDS * processor.sampling_rate]
        if self.recipe.is_current:
            limits.extend(filter(None, stated_limits))
        return min(limits)

    def _of_sound(self, path: str, device: torch.device) -> Tensor:
        """Return the vector of a sound file. Clips go one by one, as padding would change their vectors."""
        rate = self.processor.sampling_rate
        states = []
        wave = decoded_sound(read_bytes(path), path, rate)
        n_clips = -(-len(wave) // self._clip_length())  # rounded up
        for clip in np.array_split(wave, n_clips):
            clip = np.pad(clip, (0, max(0, rate // 10 - len(clip))))
            inputs = self.processor(clip, sampling_rate=rate, return_tensors="pt")
            clip_states = self._hidden_states(device, **inputs)[0]
            padded_length = getattr(self.processor, "n_samples", len(clip))  # Whisper pads every clip to 30 s
            states.append(clip_states[: max(1, round(len(clip_states) * len(clip) / padded_length))])
        return torch.cat(states).mean(0)
