"""Everyday files open with no option, or are asked about with advice that works.

In the texts, ` / ` ends a line. A reading is the number of rows, a column, and that column's mean.
"""

import openpyxl
import pytest
from text.reading import advice, summary_of

import onescan

STATES = "Ohio,11,14 / Utah,32,35 / Iowa,25,20"
SERIES = "0.5,20.1,1 / 1.0,20.7,2 / 1.5,21.9,6"
PEOPLE = "name,age,weight / Ann,31,61.5 / Bob,45,80.2 / Cid,28,72.9 / Dee,52,66.1 / Eve,39,58.4"
ROWS = PEOPLE.partition(" / ")[2]
TOTALLED = "name,a / x,10 / y,20 / z,36 / Total,66"
AGES = (5, "age", 39)


def lines(text):
    return text.replace(" / ", "\n") + "\n"


def check(summary, rows, column, mean):
    assert (summary.n, summary.mean[column]) == (rows, pytest.approx(mean))


@pytest.mark.parametrize(
    "text, reading",
    [
        ('pay,hours / "94,681",7.50 / "51,319",8.00 / "34,003",6.25', (3, "pay", 60_001)),
        ("Einw;Rate / 12.500;2,5 / 8.200;3,7", (2, "Einw", 10_350)),
        ("Einw\tRate / 12.500\t2,5 / 8.200\t3,7", (2, "Einw", 10_350)),
        ("a;b / 1.234;0.5 / 2.456;0.75", (2, "a", 1.845)),
        ('k,x / a,812 / b,"52,000"', (2, "x", 26_406)),
        ('k,x / a,12 / b,"1,500"', (2, "x", 756)),
        ("k\tx / A\t12.500 / B\t8.500 / C\t900", (3, "x", 7300)),
        ("k\tx / A\t12,500 / B\t8,500 / C\t900", (3, "x", 7300)),
        ("k\tx / A\t12.500 / B\t0.500 / C\t902", (3, "x", 305)),
        ("x\ty / 1.234\t5 / 2\t7 / 3.456\t9", (3, "x", 2.23)),
        ("x y / 1.234 5 / 2 7 / 3.456 9", (3, "x", 2.23)),
        ('"year" "gdp" / "1" 2001 2.5 / "2" 2002 3.5', (2, "gdp", 3)),
        ("a\tb / g1\t1\t2 / g2\t3\t / g3\t4\t4 / g4\t1\t3", (3, "b", 3)),
        (f"time,a,b / s,V,V / {SERIES}", (3, "b", 3)),
        (f"time,a,b / ,mV,mV / {SERIES}", (3, "b", 3)),
        (f"name,age,weight / ,yrs,lbs / {ROWS}", AGES),
        (f"Population / State,2000,2020 / {STATES}", (3, "2020", 23)),
        ("State,1990,2005,2020 / Ohio,11,14,1 / Utah,32,35,2 / Iowa,25,21,6", (3, "2020", 3)),
        ("0,1 / 0.5,0.2 / 0.3,0.9 / 0.8,0.1", (3, "1", 0.4)),
        ("state,x / AL,1 / CA,2 / NY,3 / SE,4 / SD,5", (5, "x", 3)),
        (f"Table 1,Population, / State,2000,2020 / {STATES}", (3, "2020", 23)),
        (f",Sales,Sales / State,2015,2030 / {STATES}", (3, "2030", 23)),
        ("Q1,2019,2020 / Q2,3,4 / Q3,5,6", (2, "2020", 5)),
        (f"{PEOPLE} / Class average,39,67.82", AGES),
        (f"{PEOPLE} / Mean value,39,67.82", AGES),
        (f"{PEOPLE} / Mittelwert,39,67.82", AGES),
        (f"name,age,weight / Total population,195,339.1 / {ROWS}", AGES),
        (f"Date:,2024-01-05, / Operator:,JS, / Run:,5, / {PEOPLE}", AGES),
        (f"Station,Oslo, / Lat,59.9, / ,, / {PEOPLE}", AGES),
        ("id,,, / a,1,2,3 / b,4,1,2", (2, "column4", 2.5)),
        (f"{PEOPLE} / Note: ages, weights, and heights", AGES),
        ("firm,a / x,10 / y,20 / Total,3 / z,7", (4, "a", 10)),
        ("k,a / x,1 / y,2 / Total,3 / u,4 / v,2 / Total,6", (6, "a", 3)),
    ],
)
def test_opens_with_no_option(save, text, reading):
    check(summary_of(save(lines(text))), *reading)


@pytest.mark.parametrize(
    "text, options, reading",
    [
        *(
            (f"{TOTALLED} / {label},100", {"skip_footer": 2}, (3, "a", 22))
            for label in ("Percent", "Target", "% of total")
        ),
        (f"{TOTALLED} / Target,68 / Source: us", {"skip_footer": 1}, (5, "a", 40)),
        (f"{PEOPLE} / Mean,39,67.82 / SD,9.87,8.79 / CV,0.25,0.13", {"skip_footer": 3}, AGES),
        (f"{PEOPLE} / Mean,39,68 / 95% CI,12,11", {"skip_footer": 2}, AGES),
        (f"{PEOPLE} / ,39,67.82", {"skip_footer": 1}, AGES),
        ("Sales,Q1 / State,2020 / Ohio,11 / Utah,32 / Iowa,26", {"skip": 1}, (3, "2020", 23)),
        ("2000,2005 / 150,300 / 3000,125", {"header": False}, (3, "column2", 810)),
        ("0,1,2 / 500,320,410 / 250,600,722", {"header": False}, (3, "column3", 378)),
        (",3.5,2 / b,4.5,7 / c,1.5,3", {"header": False}, (3, "column3", 4)),
        ("Ann,0,1 / Bob,500,320 / Cy,250,600", {"header": False}, (3, "column3", 307)),
        ("k\tx / a\t12.345 / b\t950 / c\t8.213", {"decimal": ","}, (3, "x", 21_508 / 3)),
        ("Marker,3.5,2.1 / Pen,1.1,0.3", {"header": False}, (2, "column3", 1.2)),
        (f"time,a,b / ,foo,foo / {SERIES}", {"skip_after_header": 1}, (3, "b", 3)),
        (f"t,a,b / s,V,V / ,on,on / {SERIES}", {"skip_after_header": 2}, (3, "b", 3)),
        ("Table 1,People,UK / k,<18,>65 / N,3,4 / S,5,6 / E,1,8", {"skip": 1}, (3, ">65", 6)),
        (f"{PEOPLE} / Checked,by,us / Source: us", {"skip_footer": 2}, AGES),
    ],
)
def test_asks_with_advice_that_works(save, text, options, reading):
    offered = advice(path := save(lines(text)))
    assert options in offered
    check(summary_of(path, **options), *reading)


def test_advice_for_the_end_of_a_long_file(save, small_chunks):
    path = save("a,b\n" + "1,2\n3,4\n" * 2000 + "Checked by,us\n")
    assert advice(path) == [{"skip_footer": 1}]


def test_a_comma_file_is_offered_thousands_first(save):
    path = save(lines('k,x / a,"1,234" / b,"12,568"'))
    check(summary_of(path, **advice(path)[0]), 2, "x", 6901)


def test_a_late_decimal_among_integers(save, small_chunks):
    path = save("a\tb\n" + "1\t250\n3\t4\n" * 2000 + "2\t1.125\n")
    check(summary_of(path), 4001, "b", (254 * 2000 + 1.125) / 4001)


def test_a_last_note_without_a_newline(save):
    check(summary_of(save(lines(PEOPLE) + "Data from the survey")), *AGES)


def test_years_below_a_merged_title(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Sales"],
        ["State", 2019, 2020, 2021],
        ["a", 1, 2, 3],
        ["b", 4, 1, 2],
        ["c", 5, 5, 1],
    ):
        book.active.append(row)
    book.active.merge_cells("A1:D1")
    book.save(tmp_path / "t.xlsx")
    check(summary := summary_of(tmp_path / "t.xlsx"), 3, "2021", 2)
    assert any("'State,2019,2020,2021' for names" in note for note in summary.notes)


@pytest.mark.parametrize(
    "texts, mean",
    [
        (["k\tx / a\t1.234.568 / b\t2.500", "k\tx / c\t3.100 / d\t4.200"], 311_092),
        (['k,x / a,812 / b,"52,000"', "k,x / c,8", 'k,x / d,"1,236"'], 13_514),
        (["k;x / a;1,25 / b;2,75", "k,x / c,3.125 / d,4.875"], 3),
        (["k\tx / a\t1,25 / b\t2,75", "k\tx / c\t3.25 / d\t4.75"], 3),
    ],
)
def test_an_earlier_file_settles_the_marks(save, texts, mean):
    check(summary_of([save(lines(t), f"{at}.txt") for at, t in enumerate(texts)]), 4, "x", mean)


def test_a_later_file_never_changes_the_mark_in_silence(save):
    texts = "k\tx / c\t3.100 / d\t4.200", "k\tx / a\t1.234.568 / b\t2.500"
    paths = [save(lines(text), f"{at}.txt") for at, text in enumerate(texts)]
    check(onescan.summarize(onescan.source(paths, **advice(paths)[0])), 4, "x", 311_092)
