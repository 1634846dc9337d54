"""An evaluation's scores as CSV."""

from pathlib import Path

import pyarrow as pa

from dwellrank_model.evaluation.evaluate import Evaluation
from dwellrank_server.files.scratch import connect, literal
from dwellrank_server.files.spreadsheets import escaped


def write_predictions(evaluation: Evaluation, path: Path, scratch: Path) -> None:
    labels = evaluation.labels["clicked"].astype("int8")
    columns = {
        "request": evaluation.requests,
        "item": evaluation.items,
        "label": labels,
        "score": evaluation.scores,
    }
    with connect(scratch) as db:
        db.register("predictions", pa.table(columns))
        db.execute(
            f"""COPY (SELECT {escaped("request")} AS request, {escaped("item")} AS item, label, score
            FROM predictions) TO {literal(str(path.absolute()))} (FORMAT csv)"""
        )
