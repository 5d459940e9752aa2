import gzip
from datetime import date, datetime
from decimal import Decimal

import pytest

from dataflow import Flow, FlowFailedError
from tests.support import collect, problems_of, rows_of

COLUMNS = {"Id": "DT_I4", "Item": "DT_WSTR(20)", "Qty": "DT_I4"}
FIXED = {
    "Id": {"type": "DT_I4", "width": 2},
    "Item": {"type": "DT_WSTR(20)", "width": 4},
    "Qty": {"type": "DT_I4", "width": 3},
}
CLEAN = [(1, "bolt", 5), (2, "café", 6)]


def components(**options):
    read = {"type": "flat_file_source", "path": "in.txt", "on_error": "redirect", "columns": COLUMNS}
    return {"read": read | options, "rows": collect("read"), "rejects": collect("read.error")}


@pytest.fixture
def load(run, tmp_path):
    def load(content, **options):
        (tmp_path / "in.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return run(components(**options))

    return load


def rejects_of(result):
    rows = rows_of(result, "rejects", "SourceLine", "SourceRecord", "ErrorDescription")
    return [(line, record["inline"], description) for line, record, description in rows]


def skipped(result):
    return result.components["read"].counts.get("lines_skipped", {})


TEXT = "Id,Item,Qty\n1,bolt,5\n2,café,6\n"
AS_PEOPLE_SAVE_IT = {
    "semicolons": (TEXT.replace(",", ";"), {}),
    "tabs and lone CRs": (TEXT.replace(",", "\t").replace("\n", "\r"), {}),
    "other case, order and columns": (' qty |Note| "x"|ID|ITEM\n5|a,b,c,d,e||1|bolt\n6|||2|café', {}),
    "title rows": ('Stock, 19" racks\n"Monday\n\nId\nId;Item;Qty\n1;bolt;5\n2;café;6\n', {}),
    "a header cell of two lines": ('"Long\nnote";Id;Item;Qty\n;1;bolt;5\n;2;café;6\n', {}),
    "a sep line": ("sep=^\r\n" + TEXT.replace(",", "^"), {}),
    "a doubled byte order mark": ("\ufeff\ufeff" + TEXT, {}),
    "no-break spaces around numbers": (TEXT.replace("5", "\u00a0 5\u00a0"), {}),
    "no header": ("1;bolt;5\n2;café;6\n", {"header": False}),
    "other names": ("a|b|c\n1|bolt|5\n2|café|6\n", {"bind_by": "position"}),
    "another name": (
        TEXT.replace("Qty", "On hand"),
        {"columns": COLUMNS | {"Qty": {"type": "DT_I4", "from": "on hand"}}},
    ),
    "a tab written without quotes": (TEXT.replace(",", "\t"), {"delimiter": "\\t"}),
    "own row delimiter": (TEXT.replace("\n", "<EOL>"), {"row_delimiter": "<EOL>"}),
    "own qualifier": (TEXT.replace("bolt", "'bolt'"), {"text_qualifier": "'"}),
    "code page": (TEXT.encode("cp1252"), {"encoding": 1252}),
    "EBCDIC": (TEXT.encode("cp037"), {"encoding": 37}),
    "a mark that overrides the code page": (TEXT.encode("utf-8-sig"), {"encoding": 1252}),
    "UTF-16 without a mark": (TEXT.encode("utf-16-le"), {"encoding": "utf-16"}),
    "UTF-16 big-endian": (("\ufeff" + TEXT).encode("utf-16-be"), {}),
    "UTF-32": (TEXT.encode("utf-32"), {}),
    "gzip in two members": (gzip.compress(TEXT[:15].encode()) + gzip.compress(TEXT[15:].encode()), {}),
    "gzip of UTF-16": (gzip.compress(TEXT.encode("utf-16")), {}),
    "fixed width": ("Report\nIdItemQty\n 1bolt  5\n 2café  6\n", {"format": "fixed_width", "columns": FIXED}),
    "fixed width, no row delimiter": (
        " 1bolt  5 2café  6\r\n",
        {"format": "fixed_width", "columns": FIXED, "header": False, "row_delimiter": ""},
    ),
    "ragged right": ("IdItemQty\n 1bolt5\n 2café     6\n", {"format": "ragged_right", "columns": FIXED}),
    "a delimiter for each column": (
        "Id:Item=>Qty;1:bolt=>5;2:café=>6",
        {"columns": {n: {"type": COLUMNS[n], "delimiter": d} for n, d in zip(COLUMNS, [":", "=>", ";"], strict=True)}},
    ),
    "a field that is not output": (
        "1,x,bolt,5\n2,y,café,6\n",
        {"header": False, "columns": {"Id": "DT_I4", "Filler": {"output": False}} | COLUMNS},
    ),
}


@pytest.mark.parametrize(("content", "options"), AS_PEOPLE_SAVE_IT.values(), ids=AS_PEOPLE_SAVE_IT)
def test_gives_the_clean_files_rows(load, content, options):
    result = load(content, **options)
    assert (rows_of(result, "rows"), rejects_of(result)) == (CLEAN, [])


def test_every_skipped_line_is_counted(load):
    result = load('Title\n\nId,Item,Qty\nno,no,no\n\n1,bolt,5\n,,\n   \n,\n"",,\n2,café,"6"\x1a', data_rows_to_skip=1)
    assert rows_of(result, "rows") == [CLEAN[0], (None, None, None), CLEAN[1]]
    assert skipped(result) == {"title": 1, "blank": 3, "data": 1, "empty": 2, "end_of_file_mark": 1}
    assert result.components["read"].rows_in == 3


def test_one_column_has_no_delimiter_and_its_blank_lines_are_null(load):
    result = load('Item\nnuts, large\n\n""\n', columns={"Item": "DT_WSTR(20)"})
    assert rows_of(result, "rows") == [("nuts, large",), (None,), ("",)]


def test_a_quoted_first_value_is_no_sep_line(load):
    assert rows_of(load('"sep=x"\n', header=False, columns={"Item": "DT_WSTR(20)"}), "rows") == [("sep=x",)]


def test_names_that_differ_only_in_case_bind_exactly(load):
    assert rows_of(load("a,A\n1,2\n", columns={"A": "DT_I4", "a": "DT_I4"}), "rows") == [(2, 1)]


def test_rejects_hold_the_record_as_it_stands(load):
    result = load(b'Id,Item,Qty\n1,"open,5\n2,"a ""b""",x\n3,"c\nd" e,7\n4,caf\xe9,8\n5,nut\n6,a,b,c\n7,pin,9\n')
    assert rows_of(result, "rows") == [(7, "pin", 9)]
    assert rejects_of(result) == [
        (2, '1,"open,5', "The record has a quote that is never closed"),
        (3, '2,"a ""b""",x', 'Qty: "x" is not a valid DT_I4'),
        (4, '3,"c\nd" e,7', "The record has a quote that is neither doubled nor the end of its field"),
        (6, "4,caf\\xe9,8", "The record is not valid in the encoding utf-8"),
        (7, "5,nut", "The record has too few fields: 2 instead of 3"),
        (8, "6,a,b,c", "The record has too many fields: 4 instead of 3"),
    ]
    assert set(rows_of(result, "rejects", "ErrorCode", "SourceFile")) == {(-1071607676, "in.txt")}


@pytest.mark.parametrize(
    ("encoding", "invalid", "shown"),
    [("cp1252", b"\x81", "\\x81"), ("utf-16-le", b"\x00\xd8", "\\ud800"), ("cp932", b"\x81", "\\x81")],
)
def test_invalid_bytes_in_any_encoding_reject_only_their_row(load, encoding, invalid, shown):
    content = "Id,Item,Qty\n1,a".encode(encoding) + invalid + ",5\n2,nut,6\n".encode(encoding)
    result = load(content, encoding=encoding)
    assert rows_of(result, "rows") == [(2, "nut", 6)]
    assert rejects_of(result) == [(2, f"1,a{shown},5", f"The record is not valid in the encoding {encoding}")]


@pytest.mark.parametrize(("encoding", "item"), [("utf-8", "éé"), ("cp932", "東京"), ("cp1252", "éééé")])
def test_widths_in_bytes(load, encoding, item):
    content = f" 1{item}  5\n 2nut   6\n".encode(encoding)
    result = load(content, format="fixed_width", header=False, columns=FIXED, width_unit="bytes", encoding=encoding)
    assert rows_of(result, "rows") == [(1, item, 5), (2, "nut ", 6)]


def test_fixed_rows_of_the_wrong_shape_are_rejected(load):
    content = " 1bolt 5\n 2bolé 6\n 3bolt   7\n 4 n/a   \n 5 ab   9\n"
    options = {"width_unit": "bytes", "null_values": ["n/a"], "trim_spaces": True}
    result = load(content, format="fixed_width", header=False, columns=FIXED, **options)
    assert rows_of(result, "rows") == [(4, None, None), (5, "ab", 9)]
    assert [description for _, _, description in rejects_of(result)] == [
        "The record is too short: 8 instead of 9",
        "A field of the record ends inside a character",
        "The record is too long: 10 instead of 9",
    ]


def test_null_values(load):
    columns = COLUMNS | {"Id": {"type": "DT_I4", "null_values": ["0"]}}
    result = load('Id,Item,Qty\n0,"n/a", n/a \n1, n/a,0\nn/a,,\n', null_values=["n/a"], columns=columns)
    assert rows_of(result, "rows") == [(None, None, None), (1, " n/a", 0)]
    assert rows_of(result, "rejects", "SourceLine") == [(4,)]


SSIS = {
    "column_names_in_first_data_row": True,
    "bind_by": "position",
    "delimiter": ",",
    "row_delimiter": "\r\n",
    "pad_short_rows": True,
    "surplus_in_last_column": True,
    "keep_blank_lines": True,
    "keep_empty_rows": True,
    "quoted_empty_is_null": True,
    "columns": dict.fromkeys("ABC", "DT_WSTR(20)"),
}


def test_reads_ragged_rows_as_ssis_does(load):
    result = load('x\r\n1\r\n\r\n,,\r\n2,"",c,"d\r\n', **SSIS)
    assert rows_of(result, "rows") == [("1", None, None), (None,) * 3, (None,) * 3, ("2", None, 'c,"d')]


def test_a_short_row_runs_on_when_row_delimiters_are_not_checked(load):
    result = load("x,y,z\r\n1,a\r\n2,b,c\r\n3,d,e\r\n", **SSIS, always_check_for_row_delimiters=False)
    assert rows_of(result, "rows") == [("1", "a\r\n2", "b,c"), ("3", "d", "e")]


def test_a_column_that_is_not_qualified_keeps_its_quotes(load):
    columns = {"B": {"type": "DT_WSTR(9)", "text_qualified": False}, "A": "DT_WSTR(9)"}
    assert rows_of(load('A,B\n"a","b"\n', columns=columns), "rows") == [('"b"', "a")]


def test_empty_fields_are_zero_unless_nulls_are_retained(load):
    types = ["DT_I4", "DT_WSTR(5)", "DT_BOOL", "DT_CY", "DT_DBDATE", "DT_DATE", "DT_NTEXT", "DT_BYTES(2)", "DT_GUID"]
    columns = {f"C{number}": type for number, type in enumerate(types)}
    result = load("x,,,,,,,,\n", header=False, columns=columns, retain_nulls=False, on_error="ignore")
    lob = {"inline": "", "handle": None}
    zeros = ("", False, Decimal(0), date(1753, 1, 1), datetime(1899, 12, 30), lob, b"", bytes(16))
    assert rows_of(result, "rows") == [(None, *zeros)]


def test_options_for_values_reach_their_columns(load):
    columns = {
        "A": {"type": "DT_CY", "locale": "de-DE"},
        "B": "DT_DBDATE",
        "C": "DT_DBTIMESTAMP",
        "D": {"type": "DT_I4", "fast_parse": True},
    }
    row = "1,5;13/01/2024;2024-01-01 00:00:00.1239;"
    options = {"locale": "en-US", "swap_day_and_month": True, "discard_fraction": True}
    result = load(f"A;B;C;D\n{row}1000\n{row}1,000\n", columns=columns, **options)
    assert rows_of(result, "rows") == [(Decimal("1.5"), date(2024, 1, 13), datetime(2024, 1, 1, 0, 0, 0, 123000), 1000)]
    assert rows_of(result, "rejects", "ErrorColumnName") == [("D",)]


def test_lobs_and_bytes(run, tmp_path):
    body = 'a "paragraph"\n' * 3000
    (tmp_path / "in.txt").write_text('Body,Key\n"' + body.replace('"', '""') + '",7AF0\n', newline="")
    read = {"type": "flat_file_source", "path": "in.txt", "columns": {"Body": "DT_NTEXT", "Key": "DT_BYTES(2)"}}
    result = run({"read": read, "rows": {"type": "arrow_destination", "input": "read"}}, partition_size=20_000)
    assert rows_of(result, "rows") == [(body, b"\x7a\xf0")]


def test_a_column_that_nothing_reads_still_rejects_its_row(run, tmp_path):
    (tmp_path / "in.txt").write_text("Id,Item,Qty\n1,bolt,x\n2,far too long for its column,6\n3,pin,7\n")
    flow = components(on_truncation="redirect") | {"rows": {"type": "discard", "input": "read"}}
    assert run(flow).components["read"].rows_out == {"output": 1, "error": 2}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("01bolt005END\x81\x81   1".encode("latin-1"), {"encoding": "1252"}),
        ("01bolt005END東  1".encode(), {"width_unit": "bytes"}),
        ("01bolt005END東京 1".encode("cp932"), {"width_unit": "bytes", "encoding": "932"}),
    ],
)
def test_an_undelimited_trailer_is_measured_as_its_records_are(load, content, options):
    fixed = {"format": "fixed_width", "columns": FIXED, "row_delimiter": "", "header": False}
    result = load(content, trailer=r"END\D*(\d)", **fixed, **options)
    assert (rows_of(result, "rows"), rejects_of(result)) == ([(1, "bolt", 5)], [])


def test_files_that_start_alike_keep_their_own_lines_and_encodings(run, tmp_path):
    top = "Stock\n\nQty;Id;Item\n"
    for number, (text, encoding) in enumerate(
        [
            (f"{top}5;1;bolt\n", "utf-8"),
            (f"{top}6;2;café\nx;3;nut\n", "utf-8"),
            (top, "utf-8"),
            (f"{top}7;4;é\n", "utf-16"),
            (f"{top[:-1]};More\n8;5;pin;\n", "utf-16"),
        ]
    ):
        (tmp_path / f"{number}.csv").write_text(text, encoding, newline="")

    result = run(components(path="*.csv"))

    assert rows_of(result, "rows") == [*CLEAN, (4, "é", 7), (5, "pin", 8)]
    assert rows_of(result, "rejects", "SourceFile", "SourceLine") == [("1.csv", 5)]
    assert skipped(result) == {"title": 5, "blank": 5}


def test_each_file_of_a_glob_has_its_own_layout(run, tmp_path):
    files = [b"Id,Item,Qty\n1,a,\n", b'Id,Item,Qty\n2,"b""",x\n3,"c""",\n', "Qty;Item;Id\n7;d;4".encode("utf-16")]
    for number, content in enumerate([*files, gzip.compress(b"Id,Item,Qty\n5,e,8\n"), b"Id,Item,Qty"]):
        (tmp_path / f"{number}.csv").write_bytes(content)
    result = run(components(path="*.csv", file_name_column="File"))
    expected = [(1, "a", None, "0.csv"), (3, 'c"', None, "1.csv"), (4, "d", 7, "2.csv"), (5, "e", 8, "3.csv")]
    assert rows_of(result, "rows") == expected
    assert rows_of(result, "rejects", "SourceFile", "SourceLine") == [("1.csv", 2)]


def test_the_earliest_failure_among_files_is_the_one_named(run, tmp_path):
    (tmp_path / "1.csv").write_text("Id,Item,Qty\n1,bolt,x\n")
    (tmp_path / "2.csv").write_text("Id,Item\n" + "1,bolt\n" * 20)
    with pytest.raises(FlowFailedError, match=r"1\.csv.*Qty"):
        run(components(path="*.csv", on_error="fail"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_trailers_count_covers_all_partitions(run, tmp_path, encoding):
    rows = '1,"two\nlines",5\n\n2,short\n' * 20_000
    (tmp_path / "in.txt").write_text(f"Id,Item,Qty\n{rows}END|040002\n\n\x1a", encoding, newline="")
    result = run(components(trailer={"pattern": r"END\|(\d+)", "count_includes": 2}), partition_size=100_000)
    assert result.components["read"].rows_out == {"output": 20_000, "error": 20_000}
    assert skipped(result) == {"blank": 20_001, "trailer": 1, "end_of_file_mark": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_alone_is_an_empty_file_however_it_is_split(tmp_path, encoding):
    (tmp_path / "in.txt").write_text("\ufeff", encoding)
    assert rows_of(Flow(folder=tmp_path, components=components(header=False)).run(partition_size=1), "rows") == []


def test_a_quote_open_at_the_size_limit_rejects_its_line(load):
    result = load('Id,Item,Qty\n1,"open,5\n' + "2,café,6\n" * 5 + '3,end",7\n', max_record_size=40)
    assert rows_of(result, "rows") == [CLEAN[1]] * 5 + [(3, 'end"', 7)]
    assert rejects_of(result) == [(2, '1,"open,5', "The record has a quote that is not closed within max_record_size")]


REFUSED = {
    "a missing column": ("Title\nId,Item,Qtty\n", {}, 'line 2, lacks "Qty"', 'Did you mean "Qtty"?'),
    "no header": ("1,bolt,5\n", {}, "`header: false`"),
    "no header in fixed width": (" 1bolt  5\n", {"format": "fixed_width", "columns": FIXED}, "`header: false`"),
    "a header past line 100": ("title\n" * 100 + TEXT, {}, "first 100"),
    "an empty file": ("", {}, "in.txt has no header"),
    "UTF-16 without a mark": (TEXT.encode("utf-16-le"), {}, "`encoding`"),
    "a header with a stray quote": ('Id,"Item" ,Qty\n1,bolt,5\n', {}, "line 1 seems to be the header", "quote"),
    "other line ends": (TEXT, {"row_delimiter": "\r\n"}, 'do not end in "\\r\\n"', "`row_delimiter`"),
    "other line ends, by position": (TEXT, {"row_delimiter": "\r\n", "bind_by": "position"}, "`row_delimiter`"),
    "other line ends, skipped": (TEXT, {"row_delimiter": "\r\n", "header": False, "skip_rows": 1}, "`row_delimiter`"),
    "LF declared for CRLF": (TEXT.replace("\n", "\r\n"), {"row_delimiter": "\n"}, "line 1 ends in CRLF"),
    "CR declared for CRLF": (TEXT.replace("\n", "\r\n"), {"row_delimiter": "\r"}, "line 1 ends in CRLF"),
    "a word for NULL": (TEXT.replace("5", "n/a"), {"on_error": "fail"}, '"n/a"', "`null_values`"),
    "a workbook": (b"PK\x03\x04\x14\0", {}, "Excel workbook"),
    "two possible delimiters": ("1,5;2,5;3\n", {"header": False}, '","', '";"', "`delimiter`"),
    "a cut gzip file": (gzip.compress(TEXT.encode())[:-9], {}, "not a whole gzip file"),
    "a long line": (TEXT + "x" * 99 + "\n3,pin,7\n", {"max_record_size": 50}, "line 4", "`max_record_size`"),
    "a missing trailer": (TEXT, {"trailer": "END"}, "no trailer", '"2,café,6"'),
    "a wrong count": (TEXT + "END 3", {"trailer": r"END (\d+)"}, 'count "3", but there are 2'),
    "a whole-row error that is ignored": (TEXT + "3\n", {"on_error": "ignore"}, "too few fields", "pad_short_rows"),
    "invalid bytes": (TEXT.encode("cp1252"), {"on_error": "fail"}, "`encoding`"),
}


@pytest.mark.parametrize("case", REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_its_cause(load, case):
    content, options, *words = case
    with pytest.raises(FlowFailedError) as failure:
        load(content, **options)
    assert [word for word in words if word not in str(failure.value)] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "utf-9"}, "not a known encoding"),
        ({"encoding": "idna"}, "not an encoding for files"),
        ({"delimiter": ""}, "cannot be empty"),
        ({"delimiter": "\n"}, "differ from the row delimiter"),
        ({"delimiter": '"'}, "qualifier must differ"),
        ({"row_delimiter": ""}, "Only format: fixed_width"),
        ({"format": "fixed_width"}, "needs a `width`"),
        ({"columns": FIXED}, "A width needs"),
        ({"columns": {"Id": {"width": None}}}, "needs a type"),
        ({"columns": {"Id": {"type": "DT_I4", "format": "%d"}}}, "for dates and times"),
        ({"trailer": "("}, "not a regular expression"),
        ({"max_record_size": "2GiB"}, "at most 1000MiB"),
        ({"file_name_column": "Id"}, 'two columns named "Id"'),
    ],
)
def test_options_that_cannot_work_are_invalid(options, message):
    assert message in "\n".join(problems_of(components(**options)))


def test_small_files_share_partitions(tmp_path):
    for number in range(300):
        (tmp_path / f"{number:03}.csv").write_text(f'Id,Item,Qty\n{number},"a""b",\n')
    result = Flow(folder=tmp_path, components=components(path="*.csv")).run()
    assert rows_of(result, "rows") == [(number, 'a"b', None) for number in range(300)]
    assert result.table("rows")["Id"].num_chunks == 1
