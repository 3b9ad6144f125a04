"""The HTML report."""

from html import escape

from ptpattern.report.findings import Findings
from ptpattern.report.terminal import summary


def render(findings: Findings) -> str:
    return f"<!doctype html><meta charset=utf-8><title>ptpattern</title><pre>{escape(summary(findings))}</pre>"
