"""Which columns of a text table are read, and what the user is told of them."""

import csv

import numpy as np
import pytest
from reading import POINTS, assert_values, points_and_notices, values_and_notices, write


def table(header, row):
    lines = [row.format(i=i, x=x, y=y, z=z) for i, (x, y, z) in enumerate(POINTS)]
    return "".join(line + "\n" for line in [header, *lines] if line)


@pytest.mark.parametrize(
    ("header", "row", "said"),
    [
        ("Point,E,N,H", "10{i},{x},{y},{z}", "1 (E), 2 (N), 3 (H)"),
        ("Pt;N [m];E [m];Code;RL", "10{i};{y};{x};a;{z}", "2 (E [m]), 1 (N [m]), 4 (RL)"),
        ("Punkt,Rechtswert,Hochwert,H\xf6he", "{i},{x},{y},{z}", "3 (H\xf6he)"),
        ('"Density","Velocity:0","Points:0","Points:1","Points:2"', "1000,0.1,{x},{y},{z}", "2 (Points:0)"),
        ("E,N,H,Height", "{x},{y},{z},9", "0 (E), 1 (N), 2 (H);"),
        ("Site 47 N 8 E", "{x} {y} {z}", "titles"),
        ("x,y,level", "{x},{y},{z}", "2 (level)"),
        ("", "GCP10{i},{x},{y},{z}", "columns 1, 2, 3;"),
        ("", "oak\ttree\t{x}\t{y}\t{z}\t7", "columns 2, 3, 4;"),
        (",0,1,2", "{i},{x},{y},{z}", "row labels"),
        ("point id\tx\ty\tz\tintensity\tlabel", "{i}\t{x}\t{y}\t{z}\t100\ttree 1", None),
        ("x,y,z,label", "{x},{y},{z},plot 12345678901234567890123", None),
        ("// cloud one\n// X Y Z", "{x} {y} {z}", None),
        ("x,y,z,e,n,h", "{x},{y},{z},1,2,3", None),
        ("", "{x},{y},{z}", None),
    ],
)
def test_points_are_found_and_a_guess_is_told(rankfold, header, row, said):
    points, notices = points_and_notices(rankfold, write(rankfold, "a.xyz", table(header, row)))
    np.testing.assert_array_equal(points, POINTS)
    assert said in notices if said else not notices


@pytest.mark.parametrize(
    ("header", "said"),
    [("", "columns 0, 1, 2;"), ("Nr,A,B,C", "0 (Nr), 1 (A), 2 (B);")],
)
def test_the_first_three_of_more_columns_come_with_a_remedy_that_works(rankfold, header, said):
    write(rankfold, "a.csv", table(header, "{i},{x},{y},{z}"))
    points, notices = points_and_notices(rankfold, "a.csv")
    np.testing.assert_array_equal(points[:, 1:], POINTS[:, :2])
    assert said in notices and "a.csv:1,2,3" in notices
    points, notices = points_and_notices(rankfold, "a.csv:1,2,3")
    np.testing.assert_array_equal(points, POINTS)
    assert not notices


@pytest.mark.parametrize(
    ("part", "columns"),
    [("a,b-c,C", [0, 1, 2]), ("C,A", [2, 0]), ("2-3,1", [1, 2, 0]), ("b-c", 1), ("3", 2), ("1, 1", [0, 0])],
)
def test_columns_are_chosen_by_name_or_position_among_text(rankfold, part, columns):
    write(rankfold, "a.csv", table("when,a,b-c,C,note\n-,m,m,m,-", '2020-01-02 10:00,{x},{y},{z},"a, b"'))
    np.testing.assert_array_equal(
        values_and_notices(rankfold, f"a.csv:{part}", POINTS[:, columns])[0], POINTS[:, columns]
    )


@pytest.mark.parametrize(
    ("header", "part", "cause"),
    [
        ("east,north,up", "nroth", "did you mean north?"),
        ("east,north,up", "0-3", "no column 3: it has 3"),
        ("east,north,up", "2-1", "run backwards"),
        ("east,north,up", "0,,1", "empty place"),
        ("a,a,b", "a", "0 (a), 1 (a); give its position"),
        ("", "x", "give positions"),
    ],
)
def test_a_wrong_part_is_refused(rankfold, header, part, cause):
    write(rankfold, "a.csv", table(header, "{x},{y},{z}"))
    assert cause in rankfold.error("histogram", f"a.csv:{part}")


def test_a_number_in_a_label_is_no_column(rankfold):
    write(rankfold, "a.tsv", "tree 123\t5\ntree 456\t6\n")
    assert_values(rankfold, "a.tsv:1", np.array([5, 6]))


def test_only_chosen_columns_decide_the_type_and_are_checked(rankfold):
    write(rankfold, "a.csv", "n,v,w\n9007199254740993,0.5,1\n2,,x\n")
    assert values_and_notices(rankfold, "a.csv:n", np.zeros(2, "i8"))[0].tolist() == [9007199254740993, 2]
    assert "line 3, column 3: 'x'" in rankfold.error("histogram", "a.csv:n,w")


def test_columns_of_a_table_without_rows(rankfold):
    write(rankfold, "a.csv", "id,x,y,z\n")
    assert points_and_notices(rankfold, "a.csv:x,2-3")[0].shape == (0, 3)


def test_rows_may_differ_in_length_after_the_chosen_columns(rankfold):
    rows = [f"{i} {x} {y} {z} 0.5" + " 1 7" * i for i, (x, y, z) in enumerate(POINTS)]
    write(rankfold, "a.txt", "\n".join(["# POINT3D_ID, X, Y, Z, ERROR, TRACK[]", *rows]))
    points, notices = points_and_notices(rankfold, "a.txt:1,2,3")
    np.testing.assert_array_equal(points, POINTS)
    assert "not as long as most rows" in notices
    assert "too short" in rankfold.error("histogram", "a.txt:1,6")
    write(rankfold, "a.csv", "id,x\n1,2.5\n2,3.5\n3,4,5.5\n")
    assert "line 4, column 3: the row is too long" in rankfold.error("histogram", "a.csv:x")


@pytest.mark.parametrize("part", ["1,2", "CH1,CH2"])
def test_a_header_may_be_longer_than_the_rows_when_columns_are_chosen(rankfold, part):
    write(rankfold, "a.csv", table("X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-1.6e-02,1.0e-03", "{i},{x},{y},"))
    values, notices = values_and_notices(rankfold, f"a.csv:{part}", POINTS[:, :2])
    np.testing.assert_array_equal(values, POINTS[:, :2])
    assert "has 5 names" in notices


@pytest.mark.parametrize("name", ["id", "doc_ID", "Unnamed: 0"])
def test_a_column_of_identifiers_comes_with_a_remedy_that_works(rankfold, name):
    write(rankfold, "a.csv", table(f"{name},a,b,c", "{i},{x},{y},{z}"))
    assert "a.csv:1-3" in rankfold.run("histogram", "a.csv").stderr
    values, notices = values_and_notices(rankfold, "a.csv:1-3", POINTS)
    np.testing.assert_array_equal(values, POINTS)
    assert not notices


@pytest.mark.parametrize(
    ("header", "row", "part"), [("0,1,2", "{x},{y},{z}", ""), ("id,0,1,2", "a,{x},{y},{z}", ":1-3")]
)
def test_a_header_of_numbers_comes_with_a_remedy_that_works(rankfold, header, row, part):
    write(rankfold, "a.csv", table(header, row))
    assert "give --header" in rankfold.run("histogram", "a.csv" + part).stderr
    np.testing.assert_array_equal(values_and_notices(rankfold, "a.csv" + part, POINTS, "--header")[0], POINTS)


@pytest.mark.parametrize("header", ["a,b,c", "Title\n2019,2020,2021", "# note\n1,2,3", "site,2020,2021"])
def test_header_drops_one_line_whatever_it_holds(rankfold, header):
    write(rankfold, "a.csv", table(header, "{x},{y},{z}"))
    np.testing.assert_array_equal(values_and_notices(rankfold, "a.csv", POINTS, "--header")[0], POINTS)
    write(rankfold, "a.csv", "1,2,3\n")
    assert points_and_notices(rankfold, "a.csv", "--header")[0].shape == (0, 3)


def test_positions_are_not_mistaken_for_names_that_are_numbers(rankfold):
    write(rankfold, "a.csv", table(",0,1,2", "{i},{x},{y},{z}"))
    assert "columns read are 0, 1 (0), 2 (1)" in rankfold.run("histogram", "a.csv:0,1,2").stderr


@pytest.mark.parametrize(("text", "gaps"), [('""\n1.5\n2.5\n', 1), ('volts\n""\n""\n1.5\n', 2)])
def test_a_missing_first_value_of_one_column_is_nan(rankfold, text, gaps):
    assert rankfold.json("histogram", write(rankfold, "a.csv", text))["nan"] == gaps


def test_windows_spellings_of_what_is_not_finite(rankfold):
    write(rankfold, "a.txt", "1.#QNAN -1.#IND00 0.5\n1.#INF -1.#INF00 1.#SNAN\n")
    expected = np.array([[np.nan, np.nan, 0.5], [np.inf, -np.inf, np.nan]])
    np.testing.assert_array_equal(values_and_notices(rankfold, "a.txt", expected)[0], expected)


LOG = ["2020-01-02T10:00:00", "2 Jan, 10:01", "007", "", 'a "b"', "#5", "é\t", "1e5"]


def save_log(rankfold, name, rows, separator=",", header=("time", "volts, raw", "note")):
    with open(rankfold.folder / name, "w", newline="") as file:
        csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows([header, *rows])


@pytest.mark.parametrize(("separator", "output"), [(",", "out.csv"), (";", "out.tsv"), ("\t", "out.txt")])
def test_kept_columns_may_be_text_and_a_header_is_kept(rankfold, separator, output):
    volts = np.random.default_rng(0).normal(size=20_000)
    rankfold.run("denoise", rankfold.save("volts.npy", volts), "-o", "clean.npy")
    rows = [[LOG[i % len(LOG)].strip(), value, LOG[i % 3]] for i, value in enumerate(volts.tolist())]
    save_log(rankfold, "log.csv", rows, separator)
    options = ["--columns", "--keep-columns", "0,2", "-o", output]
    expected = [
        [row[0], repr(value), row[2]] for row, value in zip(rows, rankfold.load("clean.npy").tolist(), strict=True)
    ]

    def table():
        with open(rankfold.folder / output, newline="") as file:
            return list(csv.reader(file, delimiter={"csv": ",", "tsv": "\t", "txt": " "}[output[-3:]]))

    rankfold.run("denoise", "log.csv", *options)
    assert table() == expected
    for i, part in enumerate([rows[:2], [], rows[2:]]):
        save_log(rankfold, f"part{i}.csv", part, separator)
    rankfold.run("denoise", "part*.csv", *options, "--header", ranks=2)
    assert table() == [["time", "volts, raw", "note"], *expected]


def test_words_are_refused_where_they_would_be_lost(rankfold):
    write(rankfold, "log.csv", "time,volts\n" + "10:00,1.5\n" * 8)
    assert "write to a .csv file" in rankfold.error(
        "denoise", "log.csv", "--columns", "--keep-columns", 0, "-o", "x.npy"
    )
    assert "'10:00' is not a number" in rankfold.error(
        "denoise", "log.csv", "--columns", "--keep-columns", 1, "-o", "x.csv"
    )


@pytest.mark.parametrize(
    ("first", "last", "cause"),
    [
        ("10:00,1.5", "Total,9", "'Total' marks a summary"),
        ("10:00,about 2", "10:09,1.5", "line 2, column 2: 'about 2' is not a number"),
    ],
)
def test_a_row_of_a_log_is_not_lost_or_made_up(rankfold, first, last, cause):
    write(rankfold, "log.csv", "\n".join(["time,volts", first, *["10:05,1.5"] * 8, last]))
    assert cause in rankfold.error("denoise", "log.csv", "--columns", "--keep-columns", 0, "-o", "x.csv")


def test_a_header_is_kept_for_the_columns_that_are_read_and_only_where_they_stay(rankfold):
    write(rankfold, "a.csv", "0,10,20\n1,2,3\n")
    for arguments, text in [
        (["add", "a.csv", "a.csv"], "0,10,20\n2,4,6\n"),
        (["add", "a.csv:2,0", "a.csv:0,1"], "20,0\n4,3\n"),
        (["nearest", "a.csv", "a.csv"], "0.0\n"),
    ]:
        rankfold.run(*arguments, "--header", "-o", "out.csv")
        assert (rankfold.folder / "out.csv").read_text() == text


def test_a_first_row_with_only_its_label_is_a_gap(rankfold):
    write(rankfold, "log.csv", "\n".join(["time,volts", "10:00,", *["10:05,1.5"] * 8]))
    assert_values(rankfold, "log.csv:volts", np.array([np.nan, *[1.5] * 8]))
