"""Fitted classifiers in formats that run without ptpattern."""

from ptpattern.export.onnx import export_onnx
