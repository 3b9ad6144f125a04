"""Steps that read the columns of a row as the samples of a signal."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ptpattern.data import Columns, Dataset
from ptpattern.errors import InputError
from ptpattern.features.feature import Feature
from ptpattern.options import Count, Fraction, Number


class Signal(Feature):
    """A linear map that the FFT computes. An exported graph multiplies by its matrix instead."""

    def _by_fft(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _fit(self, data: Dataset) -> None:
        self.samples_ = data.width

    def tabulate(self) -> None:
        """Store the map as `matrix_`, which `_map` then uses in place of the FFT."""
        self.matrix_ = self._by_fft(torch.eye(self.samples_, dtype=torch.float64, device="cpu"))

    def _map(self, x: Tensor) -> Tensor:
        return x @ self.matrix_ if self.has("matrix_") else self._by_fft(x)


class DFT(Signal, name="dft"):
    """The discrete Fourier transform, at the frequencies 0 to D / 2; the others mirror them.

    Args:
        output: the magnitudes, which do not change when the signal is shifted in a circle; their squares; or all
            real parts followed by all imaginary parts.
        components: how many of the lowest frequencies to keep.
    """

    output: Literal["magnitude", "power", "complex"] = "magnitude"
    components: Count | None = None

    affine = False

    def _by_fft(self, x: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(x)[:, : self.components]
        return torch.cat([spectrum.real, spectrum.imag], 1)

    def _map(self, x: Tensor) -> Tensor:
        parts = super()._map(x)
        if self.output == "complex":
            return parts
        magnitude = torch.linalg.vector_norm(parts.unflatten(1, (2, -1)), dim=1)
        return magnitude if self.output == "magnitude" else magnitude.square()

    def _outputs(self, inputs: Columns) -> Columns:
        frequencies = range(len(inputs) // 2 + 1)[: self.components]
        parts = ("re", "im") if self.output == "complex" else ("dft",)
        return Columns.numeric(f"{part}{k}" for part in parts for k in frequencies)


class DCT(Signal, name="dct"):
    """The orthonormal discrete cosine transform of type II.

    Args:
        components: how many of the lowest frequencies to keep.
    """

    components: Count | None = None

    def _by_fft(self, x: Tensor) -> Tensor:
        size = x.shape[1]
        k = torch.arange(size, dtype=x.dtype, device=x.device)[: self.components]
        spectrum = torch.fft.rfft(x, 2 * size)[:, : len(k)] * torch.exp(-0.5j * math.pi * k / size)
        return spectrum.real * ((1 + k.clamp(max=1)) / size).sqrt()

    def _outputs(self, inputs: Columns) -> Columns:
        return Columns.numeric(f"dct{k}" for k in range(len(inputs))[: self.components])


class Filter(Signal, name="filter"):
    """A causal FIR or IIR filter that starts at rest: sum_j a_j y[n - j] = sum_j b_j x[n - j].

    Args:
        b: the coefficients of the input; by default a mean of three samples.
        a: the coefficients of the output. With the default the filter is FIR.
        cutoff: design a Butterworth filter instead, with one or two edges, as shares of the Nyquist frequency.
        band: what the designed filter passes.
        order: the order of the designed filter.
    """

    b: Sequence[Number] | None = None
    a: Sequence[Number] = (1.0,)
    cutoff: Fraction | Sequence[Fraction] | None = None
    band: Literal["lowpass", "highpass", "bandpass", "bandstop"] = "lowpass"
    order: Count = 4

    def _fit(self, data: Dataset) -> None:
        from scipy import signal

        super()._fit(data)
        if self.cutoff is not None and self.b is not None:
            raise InputError("filter has both coefficients and a cutoff. Give one of them.")
        impulse = np.eye(1, data.width)[0]
        try:
            if self.cutoff is None:
                response = signal.lfilter([1 / 3] * 3 if self.b is None else self.b, self.a, impulse)
            else:
                response = signal.sosfilt(signal.butter(self.order, self.cutoff, self.band, output="sos"), impulse)
        except ValueError as error:
            raise InputError(f"filter: {error}") from None
        if not np.abs(response).max() < 1e8 * max(1, abs(response[0])):
            raise InputError("filter is unstable: its response grows without bound. Check the coefficients a.")
        self.response_ = torch.from_numpy(response).to(data.run.device)

    def _by_fft(self, x: Tensor) -> Tensor:
        # Within one row, even an infinite response acts only through its first D samples.
        size = 2 * x.shape[1]
        spectrum = torch.fft.rfft(x, size) * torch.fft.rfft(self.response_.to(x.dtype), size)
        return torch.fft.irfft(spectrum, size)[:, : size // 2]
