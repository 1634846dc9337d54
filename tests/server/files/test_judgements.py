from pathlib import Path

import pytest

from dwellrank_server.files.judgements import Judged, read_judgements
from tests.server.files.shell import write


def test_a_file_as_a_spreadsheet_saves_it_is_read_in_the_engines_order(shell, tmp_path):
    text = (
        "\ufeffQuery;Item;Grade;Engine rank\r\nnull;007;1,5;2\r\nnull;b;;1\r\nnull;007;2,5;2\r\nnull;c;3;\r\n"
    )
    assert read_judgements(Path(write("judged.csv", text)), tmp_path) == [
        Judged("null", ("b", "007", "c"), (0, 2, 3), (1, 2, None), (None, None, None))
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("query,item,stars\nq,a,1\n", "has no column grade"),
        ("query,item,grade\nq,a,1\nq,b,good\n", "line 3: grade 'good'"),
        ("query,item,grade\nq,a,\n", "line 2: grade is empty"),
        ("query,item,grade\nq,a,-1\n", "is negative"),
        ("query,item,grade\nq,,1\n", "line 2: item is empty"),
        ("query,item,grade\nq,a,0\n", "no item with a grade above 0"),
        ("query,item,grade,engine_rank\nq,a,1,0\n", "is not a rank from 1"),
        ("query,item,grade,engine_rank\nq,a,1,1\nq,a,1,2\n", "line 2: 'a' comes again on line 3"),
    ],
)
def test_a_fault_is_named(shell, text, cause):
    assert cause in shell.refusal("evaluate", "--judgements", write("judged.csv", text))
