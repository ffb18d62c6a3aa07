import datetime

import openpyxl
import pytest

from proctor import ProctorError, load_cases
from proctor.model.case import TestCase

from support import write


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def load(book, source="cases.xlsx"):
    book.save("cases.xlsx")
    return load_cases(source)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        ("007", "@", "007"),
        (42, "General", "42"),
        (1200, "General", "1200"),
        (0, "General", "0"),
        (-0.1 - 0.2, "General", "-0.3"),
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (0.005, "0.00", "0.005"),
        (0.5, "0%", "50%"),
        (True, "General", "true"),
        (datetime.date(2024, 5, 20), "yyyy-mm-dd", "2024-05-20"),
        (datetime.time(12, 30), "h:mm", "12:30"),
        ("#N/A", "General", "#N/A"),
    ],
)
def test_a_cell_is_the_text_that_the_sheet_shows(value, number_format, text):
    book = workbook(Cases=[["Title"], [], [None, "input", "expected"], [None, "q", value]])
    book["Cases"]["C4"].number_format = number_format
    assert load(book)[0].expected_output == text


def test_a_merged_cell_speaks_for_each_of_its_rows():
    book = workbook(Cases=[["id", "input", "category", "max_steps"], [1, "a", "maths", 3], [2, "b"]])
    book["Cases"].merge_cells("C2:C3")
    assert load(book) == [TestCase("1", "a", max_steps=3, category="maths"), TestCase("2", "b", category="maths")]


def test_the_sheet_with_cases_is_found_or_chosen():
    book = workbook(Notes=[["Read me"]], May=[["input"], ["a"]], June=[["input"], ["b"]])
    with pytest.raises(ProctorError, match=r"\['May', 'June'\]. Choose one, as in 'cases.xlsx#May'"):
        load(book)
    assert load(book, "cases.xlsx#June")[0].input_data == "b"
    with pytest.raises(ProctorError, match="Did you mean 'June'"):
        load(book, "cases.xlsx#Jun")
    book["June"].sheet_state = "hidden"
    assert load(book)[0].input_data == "a"


def test_errors_name_the_row_as_the_sheet_numbers_it():
    with pytest.raises(ProctorError, match="row 4, max_steps: 'few'"):
        load(workbook(Cases=[[], [], ["input", "max_steps"], ["a", "few"]]))


def test_a_formula_without_a_value_is_not_a_blank():
    with pytest.raises(ProctorError, match="cell B2: the formula has no value"):
        load(workbook(Cases=[["input", "expected"], ["a", "=6*7"]]))


def test_a_stray_cell_cannot_exhaust_memory():
    book = workbook(Cases=[["input"], ["a"]])
    book["Cases"]["XFD2000"] = "x"
    with pytest.raises(ProctorError, match="spans 2,000 rows by 16,384 columns"):
        load(book)


def test_a_file_that_is_no_workbook():
    with pytest.raises(ProctorError, match="not a workbook"):
        load_cases(write("cases.xlsx", "input\na"))
