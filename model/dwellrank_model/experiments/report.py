"""An ablation as one self-contained HTML page."""

import base64
import io
from collections.abc import Sequence
from functools import partial
from html import escape

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dwellrank_model.evaluation import metrics
from dwellrank_model.experiments.ablation import TIMED_CANDIDATES, Ablation
from dwellrank_model.experiments.definitions import WHOLE
from dwellrank_model.times import iso

_INK, _FAINT, _WORSE, _BETTER = "#1d2433", "#8a93a6", "#c2410c", "#0f766e"
_STYLE = f"""
body {{ font: 15px/1.5 system-ui, sans-serif; color: {_INK}; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem }}
h1 {{ font-size: 1.7rem; margin-bottom: .2rem }} h2 {{ font-size: 1.15rem; margin: 2.4rem 0 .3rem }}
p, li {{ color: #4b5568; max-width: 48rem }} img {{ max-width: 100% }} .scroll {{ overflow-x: auto }}
table {{ border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; white-space: nowrap }}
th, td {{ padding: .4rem .7rem; text-align: right; border-bottom: 1px solid #e3e6ec }}
th {{ border-bottom: 2px solid {_INK}; white-space: normal; vertical-align: bottom }}
th:first-child, td:first-child {{ text-align: left; padding-left: 0 }}
"""


def html(ablation: Ablation) -> str:
    untestable = "".join(
        f"<li>{escape(title)}: {escape(cause)}.</li>" for title, cause in ablation.untestable.items()
    )
    scores = ablation.scores[WHOLE.name].mean(0)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>dwellrank: what each part is worth</title><style>{_STYLE}</style>
<h1>What each part of the model is worth</h1>
<p>Trained on {ablation.training_pages:,} pages before {iso(ablation.since)} and tested on the
{ablation.test_pages:,} from then on. Each figure is the mean of {ablation.seeds} seeds.</p>
<h2>Experiments</h2>
<p>Changes are against the whole model, with 95% intervals over users and seeds. An interval that crosses zero
is grey: this log doesn't show a difference. Times are for {TIMED_CANDIDATES} candidates in torch,
and only compare the rows.</p>
{_gaps(ablation) if ablation.results[1:] else ""}
{_table(ablation.rows())}
{f"<p>This log can't test:</p><ul>{untestable}</ul>" if untestable else ""}
<h2>Kinds of page</h2>
<p>NDCG@10. A new shopper has no earlier click or purchase. A later page starts past position 1, or follows
an exposure of the same query within half an hour.</p>
{_table(_segments(ablation))}
<h2>Calibration</h2>
<p>The whole model predicts {scores.sum():,.0f} clicks, and there were {ablation.labels["clicked"].sum():,}.
Each point is a tenth of the impressions.</p>
{_calibration(ablation.labels["clicked"], scores)}
</html>
"""


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for row, tag in zip(rows, ["th", *["td"] * len(rows)], strict=False)
    )
    return f'<div class="scroll"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>'


def _segments(ablation: Ablation) -> list[list[str]]:
    titles = {result.experiment.name: result.experiment.title for result in ablation.results}
    names = [
        name for name in (WHOLE.name, "no-device", "no-history", "item click rate") if name in ablation.scores
    ]
    rows = [["", "pages with a click", *(titles.get(name, name) for name in names)]]
    for segment, chosen in ablation.segments.items():
        ndcg = partial(metrics.by_page, ablation.labels[chosen])
        ndcgs = [np.array([ndcg(seed[chosen])["ndcg"] for seed in ablation.scores[name]]) for name in names]
        means = (f"{each.mean():.4f}" if each.size else "none" for each in ndcgs)
        rows.append([segment, f"{ndcgs[0].shape[1]:,}", *means])
    return rows


def _gaps(ablation: Ablation) -> str:
    results = ablation.results[:0:-1]
    figure = Figure((10, 0.9 + 0.3 * len(results)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for axes, label, gaps in (
        (left, "change in test AUC", [result.auc_gap for result in results]),
        (right, "change in NDCG@10", [result.ndcg_gap for result in results]),
    ):
        axes.axvline(0, color=_INK, linewidth=0.8)
        for line, (mean, margin) in enumerate(gaps):
            colour = _FAINT if abs(mean) <= margin else _WORSE if mean < 0 else _BETTER
            axes.errorbar(mean, line, xerr=margin, fmt="o", color=colour, markersize=5)
        axes.locator_params("x", nbins=6)
        _dress(axes, label, "")
    left.set_yticks(range(len(results)), [result.experiment.title for result in results])
    return _image(figure, "Each experiment's change in AUC and NDCG, as in the table")


def _calibration(clicked: np.ndarray, scores: np.ndarray) -> str:
    tenths = np.array_split(np.argsort(scores), min(10, len(scores)))
    predicted, actual = ([values[tenth].mean() for tenth in tenths] for values in (scores, clicked))
    figure = Figure((4.6, 4), layout="constrained")
    axes = figure.subplots()
    top = 1.05 * max(*predicted, *actual)
    axes.plot([0, top], [0, top], color=_FAINT, linewidth=0.8, linestyle="--")
    axes.plot(predicted, actual, "o-", color=_BETTER, markersize=5)
    _dress(axes, "predicted click rate", "actual click rate")
    return _image(figure, "Actual against predicted click rate")


def _dress(axes: Axes, across: str, up: str) -> None:
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eef0f4")


def _image(figure: Figure, description: str) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{data}">'
