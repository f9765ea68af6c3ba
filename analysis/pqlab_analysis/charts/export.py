"""Saves a figure as PNG and PDF, and its data as CSV."""

from base64 import b64encode
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from ..csv_output import write_csv
from .style import freeze_layout

FIGURE_SUFFIXES = ("png", "pdf", "csv")


class RenderedFigure(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure
    data: pd.DataFrame


class EmbeddedImage(NamedTuple):
    """A figure, as an HTML page embeds it."""

    name: str
    title: str
    caption: str
    png_base64: str
    width_inches: float


def write_figure(rendered_figure: RenderedFigure, output_directory: Path) -> EmbeddedImage:
    name, title, caption, figure, data = rendered_figure
    png_path, pdf_path, csv_path = (
        output_directory / f"{name}.{suffix}" for suffix in FIGURE_SUFFIXES
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    freeze_layout(figure)
    figure.savefig(png_path)
    figure.savefig(pdf_path, metadata={"CreationDate": None})
    write_csv(data, csv_path)
    png_base64 = b64encode(png_path.read_bytes()).decode()
    return EmbeddedImage(name, title, caption, png_base64, figure.get_figwidth())
