"""Figures of estimates and of fit."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mplusgen.analysis.item_fit import ItemFit
from mplusgen.analysis.scores import Scores
from mplusgen.errors import InputError
from mplusgen.reporting.canvas import (
    BLUE,
    GREY,
    INK,
    PALE,
    VERMILION,
    WIDTH,
    chart,
    inches,
    label,
    shrink,
)
from mplusgen.reporting.contents import ALPHA

MOST_CLASSES, MOST_RIDGES = 32, 16
ROWS_ON_A_PAGE = 156
_ROW = 0.145
_MOST_NAMES = 60


def largest(classes: pd.DataFrame) -> pd.DataFrame:
    """The classes that are shown: all in their order, or the largest by size."""
    return classes if len(classes) <= MOST_CLASSES else classes.nlargest(MOST_CLASSES, "estimate")


def _bars(table: pd.DataFrame, names: list[str], title: str, top: float | None) -> Figure:
    row = 0.07 + 0.13 * max(name.count("\n") + 1 for name in names)
    with chart(0.55 + row * len(table)) as figure:
        axes, y = figure.subplots(), np.arange(len(table))
        axes.barh(y, table["estimate"], 0.68, color=PALE, edgecolor=BLUE, linewidth=0.7)
        axes.hlines(y, table["lower"], table["upper"], color=INK, linewidth=1)
        axes.set_yticks(y, names)
        axes.set(xlim=(0, top), ylim=(len(table) - 0.4, -0.6), xlabel=title)
        for at, value in enumerate(table["estimate"]):
            axes.text(1.02, at, f"{value:.3f}", va="center", transform=axes.get_yaxis_transform())
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x")
        return figure


def classes_figure(classes: pd.DataFrame) -> Figure:
    shown = largest(classes)
    rest = f" (the {len(shown)} largest of {len(classes):,})" * (len(shown) < len(classes))
    return _bars(shown, list(shown["profile"]), f"Class proportion{rest}", None)


def prevalence_figure(attributes: pd.DataFrame) -> Figure:
    names = [label(name, 32, 2) for name in attributes["attribute"]]
    return _bars(attributes, names, "Proportion of masters", 1)


def runs(table: pd.DataFrame, count: int) -> list[pd.DataFrame]:
    """Whole items in at most `count` runs of about equal length. An item's name takes a row."""
    rows = table.groupby("item", sort=False).size() + 1
    run = ((rows.cumsum() - rows / 2) * count // rows.sum()).astype(int)
    return [part for _, part in table.groupby(table["item"].map(run))]


def items_figure(table: pd.DataFrame) -> Figure:
    panels = runs(table, 3)
    rows = max(len(part) + part["item"].nunique() for part in panels)
    with chart(0.55 + _ROW * rows, WIDTH * max(len(panels), 2) / 3) as figure:
        for axes, part in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            _item_panel(axes, part, rows, inches(list(table["group"]), 7) + 0.14)
        return figure


def _item_panel(axes: Axes, table: pd.DataFrame, rows: int, margin: float) -> None:
    first = (table["item"] != table["item"].shift()).to_numpy()
    y = np.arange(len(table)) + first.cumsum()
    # Labels are plain text within the limits, since hundreds of ticks are slow to lay out.
    left = -margin / max(WIDTH / 3 - 0.2 - margin, 0.5)
    axes.vlines([0, 0.25, 0.5, 0.75, 1], -0.5, y[-1] + 0.6, color=GREY, linewidth=0.5)
    axes.barh(y[first] - 1, 1.03 - left, 0.92, left, color="#EEF2F6", zorder=2)
    for at, item in zip(y[first] - 1, table["item"][first], strict=True):
        name = axes.text(left + 0.01, at, label(item, 28), va="center", weight="bold", size=7.5)
        shrink(name, WIDTH / 3 - 0.15)
    for at, group in zip(y, table["group"], strict=True):
        axes.text(-0.04, at, group, ha="right", va="center", size=7, family="monospace")
    axes.hlines(y, table["lower"], table["upper"], color=BLUE, linewidth=1.3)
    known = table["se"].notna().to_numpy()
    for chosen, face in ((known, BLUE), (~known, "white")):
        axes.plot(table["estimate"][chosen], y[chosen], "o", ms=3.8, color=BLUE, mfc=face)
    for text in axes.texts:
        text.set_in_layout(False)
    axes.set(xlim=(left, 1.03), ylim=(rows - 0.3, -0.5), yticks=[], xlabel="P(correct)")
    axes.set_xticks([0, 0.5, 1], ["0", ".5", "1"])
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set_bounds(0, 1)


def residuals_figure(found: ItemFit) -> Figure:
    items, pairs = pd.Index(found.items["item"]), found.pairs
    if not pairs["residual"].notna().any():
        raise InputError("No pair of items has a residual.")
    tested = pairs["z"].notna().any()
    values = pairs["z" if tested else "residual"].to_numpy()
    a, b = (items.get_indexer(pd.Index(pairs[key])) for key in ("item", "other"))
    x, y = np.minimum(a, b), np.maximum(a, b)
    grid = np.full((len(items),) * 2, np.nan)
    grid[y, x] = values
    # A fixed least range keeps the noise of a good fit pale.
    limit = 5.0 if tested else max(0.1, float(np.nanmax(np.abs(values))))
    names = [label(name, 18) for name in items]
    side = min(WIDTH - 0.9, 0.19 * len(items) + 1.2 + inches(names, 7))
    with chart(side, side + 0.9) as figure:
        axes, edges = figure.subplots(), np.arange(len(items) + 1) - 0.5
        mesh = axes.pcolormesh(
            edges, edges, grid, cmap="RdBu_r", vmin=-limit, vmax=limit, rasterized=True
        )
        failing = (pairs["p_adjusted"] < ALPHA).to_numpy()
        axes.plot(x[failing], y[failing], "o", color="white", mec=INK, ms=min(5, 200 / len(items)))
        step = math.ceil(len(items) / _MOST_NAMES)
        size = 7 if len(items) <= 40 else 6
        axes.set_xticks(range(0, len(items) - 1, step), names[:-1:step], rotation=90, size=size)
        axes.set_yticks(range(1, len(items), step), names[1::step], size=size)
        axes.set(xlim=(-0.5, len(items) - 1.5), ylim=(len(items) - 0.5, 0.5))
        axes.tick_params(length=2, width=0.5)
        title = "Standardised residual (z)" if tested else "Observed less implied correlation"
        figure.colorbar(mesh, shrink=0.7, label=title, extend="both" if tested else "neither")
        return figure


def ridges(scores: Scores) -> tuple[pd.DataFrame, str]:
    """The distributions that are shown, with the lowest mean first, and what each is of."""
    table = scores.score_distribution
    if table.shape[1] > MOST_RIDGES and scores.by_mastered is not None:
        return scores.by_mastered, "Attributes mastered"
    means = table.mul(table.index, axis=0).sum()
    title = "Class" if scores.by_mastered is None else "Profile"
    return table[means.sort_values(kind="stable").index], title


def scores_figure(scores: Scores) -> Figure:
    table, title = ridges(scores)
    x, edges = table.index.to_numpy(), np.arange(len(table) + 1) - 0.5
    heights = table.to_numpy().T * 0.92 / table.to_numpy().max()
    with chart(0.6 + min(0.7, max(0.33, 3.2 / len(heights))) * len(heights)) as figure:
        axes, y = figure.subplots(), np.arange(len(heights))
        for at, row in zip(y, heights, strict=True):
            axes.stairs(at + row, edges, baseline=at, fill=True, fc=PALE, ec=BLUE, lw=0.8)
        axes.plot(x @ table.to_numpy(), y, "^", color=VERMILION, ms=5, label="Mean", clip_on=False)
        axes.set_yticks(y + 0.25, list(table.columns))
        axes.set(xlim=edges[[0, -1]], ylim=(-0.15, len(y)), xlabel="Number correct", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x")
        axes.legend(loc="upper left")
        return figure


def observed_figure(table: pd.DataFrame) -> Figure:
    with chart(2.7) as figure:
        axes, x = figure.subplots(), table["score"]
        edges = np.arange(len(x) + 1) - 0.5
        axes.stairs(table["observed"], edges, fill=True, fc=PALE, ec=BLUE, lw=0.8, label="Observed")
        axes.plot(x, table["expected"], "o-", color=VERMILION, ms=3, lw=1.1, label="Expected")
        axes.set(xlim=edges[[0, -1]], ylim=(0, None), xlabel="Number correct", ylabel="People")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(axis="y")
        axes.legend()
        return figure
