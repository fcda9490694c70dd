"""A column has one reading: decided from the training data, saved, and applied to every later file."""

import bz2
import io
import lzma
import re
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from commands import as_text, fitted, in_empty_folder, predicted, refused, run, write  # noqa: F401

import thalweg as tw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
AT = np.arange(30)
THIS_YEAR = date.today().year


def table(column, y=None, separator=",", name="table.csv"):
    rows = [["x", "y"], *zip(column, [0] * len(column) if y is None else y, strict=True)]
    return write(as_text(rows, separator), name)


def learn(column, y, *options, separator=","):
    """Fit y, which is the column's right value, so that a prediction shows how a cell was read."""
    return fitted(table(column, y, separator), "--target", "y", "--regress", "--model", "model", *options)


def read(column, *options, separator=","):
    path = table(column, None, separator, "new.csv")
    return np.array(predicted("model", path, *options)["prediction"], float)


def asked(column, separator=","):
    return refused("predict", "model", table(column, None, separator, "new.csv"))


def sheet(rows, formats=None):
    with xlsxwriter.Workbook("book.xlsx", {"default_date_format": formats}) as book:
        cells = book.add_worksheet()
        for at, row in enumerate(rows):
            cells.write_row(at, 0, row)
    return "book.xlsx"


def slope(path, *options):
    return fitted(path, "--target", "y", *options)["coefficients"]["x"]


# What the model remembers


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(("mark", "other"), [",.", ".,"])
def test_the_decimal_mark_is_kept(mark, other, separator):
    column = [f"{at}{mark}125" for at in AT + 1]
    learn(column, column, "--decimal", mark, separator=";")
    cells = [f"1{mark}234", f"1{other}234", f"1{other}234{mark}5"]
    for cell, value in zip(cells, [1.234, 1234, 1234.5], strict=True):
        if (value, mark, separator) != (1234, ",", ","):  # the next test has that
            assert read([cell], separator=separator) == pytest.approx([value])
    assert tw.load("model").predict(pd.DataFrame({"x": cells})) == pytest.approx([1.234, 1234, 1234.5])
    assert read([f"1{other}234"], "--decimal", other, separator=separator) == pytest.approx([1.234])
    assert re.search(
        "row 3, column 'x'.*--decimal", asked([f"2{other}5", f"1{other}234"], separator=separator)
    )


@pytest.mark.parametrize(("trained", "mark", "new", "other"), [",.;,", "\t.;,", ";,,."])
@pytest.mark.parametrize("whole", [False, True])
def test_a_new_separator_puts_the_mark_for_thousands_in_doubt(trained, mark, new, other, whole):
    halves = [f"{at}{mark}5" for at in AT]
    learn(AT if whole else halves, [f"{at}{mark}0" for at in AT] if whole else halves, separator=trained)
    assert re.search("row 3, column 'x'.*--decimal", asked(["7", f"1{other}234"], new))
    assert "--decimal" in refused("fit", "table.csv", "--target", "y", "--test", "new.csv")
    assert "--decimal" in refused("score", "model", "new.csv")
    assert read([f"1{other}234"], "--decimal", other, separator=new) == pytest.approx([1.234])
    assert read([f"1{other}234"], "--decimal", mark, separator=new) == pytest.approx([1234])
    assert read([f"1{other}234", f"2{mark}5"], separator=";") == pytest.approx([1234, 2.5])
    assert read([f"1{other}234"], separator=trained) == pytest.approx([1234])


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_a_column_that_the_model_ignores_shows_a_new_files_mark(cell):
    learn(AT + 0.5, AT + 0.5, separator="\t")
    assert "--decimal" in refused("predict", "model", write(f"x\tother\n{cell}\t2,5\n"))


def test_a_test_file_is_read_as_the_training_file_was():
    path = table([f"{at},5" for at in AT], AT + 0.5, ";")
    test = table(["1,234", "2,468"], [1.234, 2.468], ",", "test.csv")
    scores = fitted(path, "--target", "y", "--test", test)["metrics"]["test"]
    assert scores["rmse"] == pytest.approx(0, abs=1e-6)


def test_another_columns_mark_shows_that_a_new_file_is_written_another_way():
    fitted(write({"x": AT * 100, "z": AT % 7 / 2, "y": AT}), "--target", "y", "--model", "model")
    assert "--decimal" in refused("predict", "model", write("x;z\n1.234;2,5\n"))


def test_a_mark_that_training_never_showed_is_asked_for():
    learn(AT, AT, separator=";")
    assert read(["1,5", "2.5"], separator=";") == pytest.approx([1.5, 2.5])
    assert "--decimal" in asked(["1.360"], ";") and "--decimal" in asked(["1,360"], ";")


def test_whole_numbers_keep_the_tables_mark_for_thousands_but_take_none_for_a_fraction():
    learn(AT * 100, [f"{at * 100},0" for at in AT], separator=";")
    assert read(["1.360"], separator=";") == pytest.approx([1360])
    assert "--decimal" in asked(["972", "1,360"], ";")


def test_the_exposures_mark_is_kept():
    path = write("x;t;y\n" + "0;1,5;3\n1;1,125;9\n" * 3)
    fitted(path, "--target", "y", "--exposure", "t", "--model", "model")
    assert float(*predicted("model", write('x,t\n0,"1,250"\n'))["prediction"]) == pytest.approx(2.5)


def test_times_are_on_one_scale_in_every_format():
    times = [time(at % 24, 26) for at in AT]
    hours = AT % 24 + 26 / 60
    learn(times, hours)
    for typed in (times, [timedelta(hours=float(each)) for each in hours]):
        pl.DataFrame({"x": typed}).write_parquet("new")
        assert np.array(predicted("model", "new")["prediction"], float) == pytest.approx(hours)
        assert tw.load("model").predict(pd.DataFrame({"x": typed})) == pytest.approx(hours)
        tw.Regressor().fit(pl.DataFrame({"x": typed}), hours).save("typed")
        assert np.array(predicted("typed", "table.csv")["prediction"], float) == pytest.approx(hours)


@pytest.mark.parametrize(("unit", "plain"), [("%", "0.4"), (" k", "40000")])
def test_a_bare_number_is_asked_about_where_the_unit_is_a_factor(unit, plain):
    learn([f"{at}{unit}" for at in AT], AT)
    assert re.search("row 2, column 'x': '40'.*--bare-numbers", asked(["40"]))
    assert read(["40"], "--bare-numbers", "unit") == pytest.approx([40])
    assert read([plain], "--bare-numbers", "plain") == pytest.approx([40])
    model, new = tw.load("model"), pl.DataFrame({"x": [40]})
    with pytest.raises(tw.InputError, match="reading={'bare_numbers': 'unit'}"):
        model.predict(new)
    assert model.set_params(reading={"bare_numbers": "unit"}).predict(new) == pytest.approx([40])


def test_a_stored_share_is_a_percentage_and_a_bare_number_is_in_a_plain_unit():
    learn([f"{at}%" for at in AT], AT)
    assert float(*predicted("model", sheet([["x"], [0.4]]))["prediction"]) == pytest.approx(40)
    learn([f"{at} kg" for at in AT], AT)
    assert read(["3"]) == pytest.approx([3])
    assert "'3 g' is not a number" in asked(["3 g"])


def test_python_takes_hints_and_applies_a_models_spellings_of_a_gap():
    frame = pl.DataFrame({"x": ["1,125", "2,250", "3,500", "unknown"]})
    with pytest.raises(tw.InputError, match="reading={'decimal': ','}"):
        tw.Regressor().fit(frame[:3], [1, 2, 3])
    model = tw.Regressor(reading={"decimal": ",", "na": "unknown"}).fit(frame, [1.125, 2.25, 3.5, 9])
    model.save("model")
    assert read(["4,000", "unknown"]) == pytest.approx([4, 9])
    learn([*AT, -200], [*AT, 77], "--na", "-200")
    assert tw.load("model").predict(pl.DataFrame({"x": [-200, 3]})) == pytest.approx([77, 3])
    with pytest.raises(tw.InputError, match="Did you mean 'decimal'"):
        tw.Regressor(reading={"decimals": ","}).fit(frame, AT[:4])
    with pytest.raises(tw.InputError, match=r"reading\['first_year'\] must be a year of four digits"):
        tw.Regressor(reading={"first_year": 19300}).fit(frame, AT[:4])


def test_a_column_of_another_type_is_refused():
    learn(AT, AT)
    for value in (time(1), date(2024, 1, 1), timedelta(1)):
        with pytest.raises(tw.InputError, match="row 0, column 'x'.* is not a number"):
            tw.load("model").predict(pl.DataFrame({"x": [value]}))


def test_a_matrixs_model_finds_or_asks_where_libsvm_indices_start():
    tw.Regressor().fit(np.eye(4)[:, :3], [1, 2, 3, 0]).save("model")
    for text, options, values in [
        ("0 0:1\n0 2:1\n", [], [1, 3]),
        ("0 1:1\n0 3:1\n", [], [1, 3]),
        ("0 1:1\n", ["--first-index", 0], [2]),
        ("0 1:1\n", ["--first-index", 1], [1]),
    ]:
        assert np.array(predicted("model", write(text), *options)["prediction"], float) == pytest.approx(
            values
        )
    assert "--first-index" in refused("predict", "model", write("0 1:1\n0 2:1\n"))


# Typed columns


def test_stored_numbers_stay_as_they_are_beside_text():
    x = [*(1.001 + AT / 100).round(3).tolist(), 1.5]
    assert slope(sheet([["x", "y"], *zip([*x[:-1], "1,5"], x, strict=True)])) == pytest.approx(1)
    assert tw.Regressor().fit(pd.DataFrame({"x": [*x[:-1], "1,5"]}), x).coef_ == pytest.approx([1])
    assert "--decimal" in refused("fit", sheet([["x", "y"], [1.5, 1], [2, 2], ["1,234", 3]]), "--target", "y")
    assert slope(sheet([["x", "y"], *zip(x, x, strict=True)]), "--decimal", ",") == pytest.approx(1)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["1", "2", "3"]), "pandas"])
def test_a_parquet_categorical_keeps_its_levels(dtype):
    if dtype == "pandas":
        pd.DataFrame({"x": pd.Categorical([1, 2, 3] * 4), "y": AT[:12]}).to_parquet("table")
    else:
        pl.DataFrame({"x": pl.Series(list("123" * 4), dtype=dtype), "y": AT[:12]}).write_parquet("table")
    assert list(fitted("table", "--target", "y")["coefficients"]) == ["x=1", "x=2", "x=3"]
    assert fitted("table", "--target", "x")["classes"] == ["1", "2", "3"]


@pytest.mark.parametrize("name", ["week_number", "Day No.", "trial_num"])
def test_a_measurement_that_counts_up_keeps_its_coefficient(name):
    weeks = np.arange(1, 53)
    assert tw.Regressor().fit(pd.DataFrame({name: weeks}), 100 + 5 * weeks).coef_ == pytest.approx([5])
    result = fitted(write({name: weeks, "y": 100 + 5 * weeks}), "--target", "y")
    assert result["coefficients"] == {name: pytest.approx(5)}


# One column, two scales


def test_race_times_are_minutes_and_times_of_day_hours():
    learn(["58:30", "1:02:00", "45:15.6", "1:30:30"], [58.5, 62, 45.26, 90.5])
    assert read(["18:30", "2:00:00"]) == pytest.approx([18.5, 120])
    assert slope("table.csv") == pytest.approx(1)
    assert slope(table(["09:30", "18:15:36", "7:00"], [9.5, 18.26, 7])) == pytest.approx(1)
    learn(["1:24.0", "1:30.0", "2:00.0"], [1.4, 1.5, 2])
    assert read(["0:01:45"]) == pytest.approx([1.75])


def test_files_of_stored_and_of_written_values_are_one_table():
    for stored, written in [(timedelta(hours=1.125), "4:30:00"), (1.125, "4,5")]:
        pl.DataFrame({"x": [stored, 2 * stored], "y": [1.125, 2.25]}).write_parquet("first")
        assert slope("first", table([written], ["4,5"], ";")) == pytest.approx(1)


def test_times_that_could_be_on_either_scale_are_asked_about():
    path = table(["18:30", "1:02:00", "20:00"], [18.5, 62, 20])
    assert "--clock" in refused("fit", path, "--target", "y")
    assert slope(path, "--clock", "m:ss") == pytest.approx(1)
    learn(["58:30", "45:15", "50:00"], [58.5, 45.25, 50])
    assert "--clock" in asked(["1:02:00"])
    assert read(["1:02:00"], "--clock", "m:ss") == pytest.approx([62])


def test_a_plain_number_among_times_is_seconds():
    path = table(["56.10", "1:02.40", "1:30.00", "59.70"], [56.1, 62.4, 90, 59.7])
    assert "(among times, seconds)" in refused("fit", path, "--target", "y")
    assert slope(path, "--bare-numbers", "plain") == pytest.approx(60)


def test_durations_are_read_as_pandas_and_python_write_them():
    hours = 7.5 * AT - 30
    frame = pd.DataFrame({"x": pd.to_timedelta(hours, unit="h"), "y": hours})
    tw.Regressor().fit(frame, "y").save("model")
    frame.to_csv("table.csv", index=False)
    assert slope("table.csv") == pytest.approx(1)
    assert read([timedelta(hours=each) for each in (26.5, 49, -1)]) == pytest.approx([26.5, 49, -1])


def test_a_number_that_lacks_the_others_unit_is_asked_about():
    path = table(["850", "1.2 k", "3.4 k", "2 k"], [0.85, 1.2, 3.4, 2])
    assert "'850' lacks the column's unit" in refused("fit", path, "--target", "y")
    assert slope(path, "--bare-numbers", "plain") == pytest.approx(1)
    assert "'850'" in refused("fit", table(["850", "1.2 kg", "3 kg"], AT[:3]), "--target", "y")


@pytest.mark.parametrize("cells", [["850", "1.2k", "3.4k"], ["$850", "$1.2K", "$3M", "$2.5M"]])
def test_numbers_with_different_factors_are_neither_levels_nor_misread(cells):
    assert "column 'x'" in refused("fit", table(cells * 5, range(5 * len(cells))), "--target", "y")


@pytest.mark.parametrize("save", [lambda rows: write(as_text(rows, "\t")), sheet])
def test_columns_that_show_both_marks_settle_nothing(save):
    rows = [["a", "b", "x", "y"], *([f"{at % 3}.5", f"{at % 4},5", f"{at}.125", at] for at in range(1, 9))]
    assert "column 'x': '1.125'" in refused("fit", save(rows), "--target", "y")
    assert slope(save(rows), "--decimal", ".") == pytest.approx(1)


def test_addresses_say_nothing_of_the_decimal_mark():
    columns = {"host": ["192.168.100.200", "10.0.0.1"] * 2, "x": ["1.125", "2.375", "3.625", "4.875"]}
    assert slope(write(columns | {"y": [9, 19, 29, 39]}), "--drop", "host") == pytest.approx(8)


@pytest.mark.parametrize("separator", ["\t", ";", "|", " "])
@pytest.mark.parametrize("repeats", [1, 9000])
def test_a_whole_number_beside_three_digits_is_asked_about(separator, repeats):
    path = table(["1.360", "2.415"] * repeats + ["972"], [1360, 2415] * repeats + [972], separator)
    assert "--decimal" in refused("fit", path, "--target", "y")
    assert slope(path, "--decimal", ",") == pytest.approx(1)


@pytest.mark.parametrize(("separator", "mark"), [",.", "\t.", ";.", ";,"])
def test_another_columns_mark_settles_a_whole_number_beside_three_digits(separator, mark):
    column, y = ["100", f"31{mark}580", f"2{mark}415"], [f"100{mark}0", f"31{mark}58", f"2{mark}415"]
    assert slope(table(column, y, separator)) == pytest.approx(1)


def test_commas_between_the_cells_settle_a_whole_number_beside_three_digits():
    assert slope(table(["100", "31.580", "2.415"], [100_000, 31_580, 2415])) == pytest.approx(1000)


def test_three_decimals_alone_need_no_option():
    assert slope(table(["1.360", "2.415", "9.720"], [1.36, 2.415, 9.72], "\t")) == pytest.approx(1)


# Dates


@pytest.mark.parametrize(("first", "last"), [(-72, -37), (-95, -30), (-40, -1), (-3, 25)])
def test_years_of_two_digits_stay_together(first, last):
    days = [date(THIS_YEAR + offset, 3, 15) for offset in range(first, last + 1)]
    learn([f"{day:%m/%d/%y}" for day in days], [day.toordinal() for day in days])
    expected = [days[0].toordinal(), days[-1].toordinal()]
    for spelling in ("%Y-%m-%d", "%m/%d/%y"):
        assert read([day.strftime(spelling) for day in (days[0], days[-1])]) == pytest.approx(
            expected, abs=0.1
        )


def test_a_whole_century_of_two_digit_years_is_asked_about():
    days = [date(year, 3, 15) for year in range(1926, 2025)]
    path = table([f"{day:%m/%d/%y}" for day in days], [day.toordinal() for day in days])
    assert "--first-year" in refused("fit", path, "--target", "y")
    assert slope(path, "--first-year", 1926) == pytest.approx(1)


def test_a_year_that_may_come_first_is_asked_about():
    path = table([f"{date(2024, 1, 1) + timedelta(at):%y-%m-%d}" for at in range(100)], range(100))
    assert "--dates ymd" in refused("fit", path, "--target", "y")
    assert slope(path, "--dates", "ymd") == pytest.approx(1)
    for spelling, start in (("%d-%m-%y", 2024), ("%y/%m/%d", 1998)):
        days = [(date(start, 1, 1) + timedelta(at)).strftime(spelling) for at in range(100)]
        assert slope(table(days, range(100))) == pytest.approx(1)


@pytest.mark.parametrize("ends", [["30/06"], ["31/12"], ["31/03", "30/06", "30/09", "31/12"]])
def test_the_ends_of_months_are_no_days_of_a_year_to_come(ends, monkeypatch):
    def in_year(year):
        clock = type("Clock", (date,), {"today": staticmethod(lambda: date(year, 1, 1))})
        monkeypatch.setattr("thalweg.tables.dates.date", clock)

    column = [f"{end}/{year:02}" for year in range(1, 23) for end in ends]
    path = table(column, [datetime.strptime(cell, "%d/%m/%y").toordinal() for cell in column])
    in_year(2027)
    assert slope(path) == pytest.approx(1)
    in_year(2033)
    assert "--dates ymd" in refused("fit", path, "--target", "y")


def test_days_of_one_month_to_come_are_asked_about():
    path = table([f"30/01/{day:02}" for day in range(1, 23)], range(22))
    assert "--dates ymd" in refused("fit", path, "--target", "y")


def test_other_rows_never_settle_a_new_date():
    learn([date(2024, 1, 1) + timedelta(int(at)) for at in AT], AT)
    assert read(["13/01/2024", "01/14/2024"]) == pytest.approx([12, 13])
    assert "row 3, column 'x': '01/02/2024'" in asked(["13/01/2024", "01/02/2024"])
    learn([f"{date(2024, 1, 1) + timedelta(int(at)):%d/%m/%Y}" for at in AT], AT)
    assert "'01/14/2024' is not a date in the order dmy" in asked(["01/14/2024"])


# Codes


@pytest.mark.parametrize("repeats", [2, 20_000])
def test_digits_with_a_zero_in_front_are_levels(repeats):
    result = learn(
        ["10460"] * repeats + ["00420", "01307"] * 2, [1] * repeats + [7, 3] * 2, "--memory", "4MB"
    )
    assert list(result["coefficients"]) == ["x=00420", "x=01307", "x=10460"]
    assert read(["420", "10460"]) == pytest.approx([7, 1])
    assert "x" in fitted("table.csv", "--target", "y", "--numeric", "x")["coefficients"]


def test_padded_numbers_that_count_up_are_numbers():
    assert slope(table([f"{week:02}" for week in range(1, 53)], 5 * np.arange(52))) == pytest.approx(5)
    assert "x=01" in learn([f"{at % 6:02}" for at in AT], AT % 6)["coefficients"]


def test_a_date_is_one_level_with_and_without_its_midnight():
    days = [date(2024, 1, 1 + at % 3) for at in range(9)]
    path = sheet([["x", "y"], *zip(days, [1, 9, 2] * 3, strict=True)], "yyyy-mm-dd")
    fitted(path, "--target", "y", "--categorical", "x", "--model", "model")
    assert read(days[:3]) == pytest.approx([1, 9, 2])


def test_na_among_codes_is_a_level_where_gaps_are_empty():
    learn(["NA", "EU", "AS", ""] * 3 + ["eu"], [1, 2, 3, 4] * 3 + [2])
    assert read(["NA", "EU", "AS", "", " NA "]) == pytest.approx([1, 2, 3, 4, 1])
    frame = pd.DataFrame({"x": pd.Categorical(["NA", "Europe", None] * 2)})
    assert tw.Regressor().fit(frame, AT[:6]).coef_names_ == ["x=Europe", "x=NA", "x=(missing)"]


def test_a_number_that_stands_for_a_gap_is_found_in_any_dress():
    column = ["$1.50", "$2.50", "$9,999", "9999"]
    assert learn(column, [1.5, 2.5, 7, 7], "--na", "9999")["columns"]["x"].endswith("2 gaps")
    assert tw.load("model").predict(pl.DataFrame({"x": column})) == pytest.approx([1.5, 2.5, 7, 7])


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["NA", "EMEA", "APAC"], ["APAC", "EMEA", "NA"]),
        (["NA", "male", "female"], ["female", "male"]),
        (["NA", "MALE", "FEMALE"], ["FEMALE", "MALE"]),
        (["NA", "YES", "NO"], ["NO", "YES"]),
    ],
)
def test_na_in_a_target_is_a_class_only_among_codes(labels, classes):
    assert fitted(table(AT, labels * 10), "--target", "y")["classes"] == classes


def test_na_in_a_target_of_codes_is_asked_about_where_it_is_also_a_gap_among_numbers():
    path = table([*AT[1:], "NA"], ["NA", "POS", "NEG"] * 10)
    assert "--na y=NA" in refused("fit", path, "--target", "y")
    assert fitted(path, "--target", "y", "--na", "y=NA")["classes"] == ["NEG", "POS"]
    assert fitted(path, "--target", "y", "--categorical", "y")["classes"] == ["NA", "NEG", "POS"]


# Rows


@pytest.mark.parametrize("save", [lambda rows: write(as_text(rows)), sheet])
@pytest.mark.parametrize("last", [["Total", 9, 18], ["Sum", 14, 28], ["Source Ltd", 9, 18]])
def test_a_last_row_that_can_be_data_is_data(save, last):
    path = save([["firm", "x", "y"], ["Shell", 3, 6], ["BP", 4, 8], last])
    assert fitted(path, "--target", "y", "--columns", "x", "--model", "model")["rows"] == 3
    path = save([["firm", "x"], ["Shell", 3], ["BP", 4], ["Total", 7], ["Note: none", ""]])
    assert len(predicted("model", path)["prediction"]) == 4


@pytest.mark.parametrize("spelling", ["{}", "${:,}"])
def test_a_total_of_a_long_file_is_skipped(spelling):
    x = np.arange(3000)
    rows = [["ab"[at % 2], spelling.format(at), spelling.format(2 * at)] for at in x]
    path = write(as_text([["k", "x", "y"], *rows, ["Total", *map(spelling.format, [x.sum(), 2 * x.sum()])]]))
    assert fitted(path, "--target", "y", "--memory", "1MB", "--model", "model")["rows"] == 3000
    ran = run("predict", "model", path)
    assert ran.out.count("\n") == 3002 and "kept row 3002, which holds the sums" in ran.err


@pytest.mark.parametrize("spelling", ["{:.2f}", "${:,.2f}"])
def test_the_means_of_a_long_file_are_skipped(spelling):
    x = np.random.default_rng(0).uniform(0, 3000, 3000)
    rows = [["ab"[at % 2], spelling.format(each), spelling.format(2 * each)] for at, each in enumerate(x)]
    means = map(spelling.format, [x.mean(), 2 * x.mean()])
    path = write(as_text([["k", "x", "y"], *rows, ["Average", *means]]))
    ran = run("fit", path, "--target", "y", "--memory", "1MB")
    assert "on 3,000 rows" in ran.out and "skipped row 3002, which holds the averages" in ran.err


@pytest.mark.parametrize("remark", ["see\nNote: x", "late\n", "a\n\nb c d", "\n", "x\n-----"])
def test_a_last_cell_of_several_lines_is_read_whole(remark):
    path = write(as_text([["x", "y", "remark"], [1, 2, "a"], [2, 4, "b"], [3, 6, remark]]))
    assert fitted(path, "--target", "y", "--drop", "remark", "--model", "model")["rows"] == 3
    assert predicted("model", path, "--keep", "remark")["remark"] == ["a", "b", remark]


@pytest.mark.parametrize("line", ["{0},{1},{2}\n", "{1},{0},{2}\n", "{1},{2},{0}\n"])
def test_ditto_marks_swallow_no_rows(line):
    rows = [("k", "x", "y"), *(('"' if at in (10, 20) else "ab"[at % 2], at, 2 * at) for at in range(40))]
    ran = run("fit", write("".join(line.format(*row) for row in rows)), "--target", "y")
    assert "on 40 rows" in ran.out and "lone quote" in ran.err


def with_remarks(line, remarks):
    rows = [("k", "x", "y"), *((remarks.get(at, "ab"[at % 2]), at, 2 * at) for at in range(40))]
    return write("".join(line.format(*row) for row in rows))


@pytest.mark.parametrize("line", ["{0},{1},{2}\n", "{1};{0};{2}\n", "{1},{2},{0}\n"])
@pytest.mark.parametrize(
    "remarks",
    [
        {10: '"', 20: '12"'},
        {10: '"', 11: 'pipe 12"'},
        {10: '"'},
        {5: '3"', 10: '"', 20: '"'},
        {10: '"', 11: '"a,;b"', 20: '"', 39: '"'},
    ],
)
def test_a_ditto_mark_is_closed_by_no_other_quote(line, remarks):
    assert learn_rows(with_remarks(line, remarks)) == 40
    result = predicted("model", "table.csv", "--keep", "k")
    assert np.array(result["prediction"], float) == pytest.approx(2 * np.arange(40), abs=1e-6)
    assert result["k"][10] == '"'


def learn_rows(path):
    return fitted(path, "--target", "y", "--columns", "x", "--model", "model")["rows"]


@pytest.mark.parametrize("line", ["{0},{1},{2}\n", "{1},{0},{2}\n", "{1},{2},{0}\n"])
@pytest.mark.parametrize("closed", [11, 35])
def test_a_quote_that_would_join_rows_is_refused(line, closed):
    path = with_remarks(line, {3: '"two\nlines"', 10: '"big', closed: 'pipe 12"'})
    assert "row 12: a quote is opened" in refused("fit", path, "--target", "y")


@pytest.mark.parametrize("line", ["{0},{1},{2}\n", "{1},{0},{2}\n", "{1},{2},{0}\n"])
@pytest.mark.parametrize(
    "cell", ["1 Main St, Apt 4\nTown, ST", "\nred, green, blue\nand, so, on", "a,b,c\nd,e,f"]
)
def test_a_cell_whose_lines_have_as_many_commas_as_a_row_is_one_cell(line, cell):
    assert learn_rows(with_remarks(line, {10: f'"{cell}"'})) == 40
    assert predicted("model", "table.csv", "--keep", "k")["k"][10] == cell


FIRMS = [["Total" if at == 4 else "ab"[at % 2], at, 2 * at] for at in range(1, 21)]
SHOPS = [["ab"[at % 2], at, 2 * at] for at in range(1, 21)]


@pytest.mark.parametrize("save", [lambda rows: write(as_text(rows)), sheet])
@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ([*FIRMS, ["Total", 211, 418]], 20),  # summed before rounding
        ([*FIRMS, ["Total", 210, 420], ["Mean", 10.5, 21]], 20),
        ([*FIRMS, ["Average", 10.5, 21], ["Total", 210, 420]], 20),
        ([*SHOPS, ["East Total", 210, 420], *SHOPS, ["West Total", 210, 420], ["Grand Total", 420, 840]], 40),
        ([*FIRMS, ["Average", 10.5, 21]], 20),
        ([*FIRMS, ["Mean:", 11, ""]], 20),
        ([*FIRMS[1:], ["a", 100, 200], ["Median", 11.5, 23]], 20),
        ([*SHOPS, ["Grand Total", 10.5, 21]], 20),  # a pivot table of means
        ([*SHOPS, ["Mean", 10.5, 21], ["SD", 5.9, 11.8], ["Max", 20, 40]], 20),
        ([*SHOPS, ["Average", 3, 6]], 21),
        ([*SHOPS, ["Total", 10.5, 6]], 21),
        ([["Average", 10.5, 21], *SHOPS, ["Average", 10.5, 21]], 22),  # a level, as beside Good and Poor
        ([*SHOPS, ["Total", 21, 42], ["Average", 9, 18]], 22),
        ([*SHOPS, ["Total", 210, 420], *SHOPS, ["Total", 210, 420]], 42),
    ],
)
def test_summaries_are_skipped_where_a_total_or_an_average_leaves_them_out(save, rows, count):
    path = save([["k", "x", "y"], *rows])
    assert learn_rows(path) == count
    assert len(predicted("model", path)["prediction"]) == len(rows)


@pytest.mark.parametrize(("compress", "padding"), [(lzma.compress, bytes(4)), (bz2.compress, b"")])
def test_every_compressed_stream_is_read_or_the_file_is_refused(compress, padding):
    first, second = compress(b"x,y\n1,2\n2,4\n"), compress(b"3,6\n4,8\n")
    assert fitted(write(first + padding + second + padding), "--target", "y")["rows"] == 4
    assert "damaged" in refused("fit", write(first + b"?" + second[1:]), "--target", "y")


# Ordinary files


def test_a_workbooks_newer_errors_are_gaps():
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        cells = book.add_worksheet()
        for at, row in enumerate([["x", "y"], [1, 2], [2, 4], [3, 6], [4]]):
            cells.write_row(at, 0, row)
        cells.write_formula(4, 1, "=1/0", None, "#DIV/0!")
    with zipfile.ZipFile(content) as old, zipfile.ZipFile("book.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#DIV/0!", b"#SPILL!"))
    assert slope("book.xlsx") == pytest.approx(2)


def test_a_workbooks_long_durations_are_hours():
    rows = [[timedelta(hours=hours), hours] for hours in (0.5, 23, 26.5, 49.25, 2000)]
    assert slope(sheet([["x", "y"], *rows], "[h]:mm:ss")) == pytest.approx(1)


@pytest.mark.parametrize("kind", ["D", "W", "M", "Q", "Y", "+05:30"])
def test_pandas_periods_and_zones_in_parquet(kind):
    if kind == "+05:30":
        x = pd.date_range(datetime(2020, 1, 1), periods=9, tz=kind)
        starts = x.tz_convert(None)
    else:
        x = pd.period_range("2020-01-01", periods=9, freq=kind)
        starts = x.start_time
    frame = pd.DataFrame({"x": x, "y": (starts - datetime(1970, 1, 1)) / timedelta(1)})
    frame.to_parquet("table")
    result = fitted("table", "--target", "y")
    assert (result["coefficients"]["x"], result["intercept"]) == pytest.approx((1, 0), abs=1e-4)
    assert tw.Regressor().fit(frame, "y").intercept_ == pytest.approx(0, abs=1e-4)


def test_a_partitioned_folder_has_its_keys_as_columns():
    frame = pl.DataFrame({"city": ["Oslo", "São Paulo"] * 15, "year": 2020 + AT % 3, "x": AT})
    y = 2 * AT + 5 * (AT % 2) + 7 * (AT % 3)
    frame.with_columns(y=y).write_parquet("sales", partition_by=["city", "year"])
    Path("sales/_SUCCESS").touch()
    found = fitted("sales", "--target", "y")["coefficients"]
    assert (found["x"], found["year"], found["city=São Paulo"] - found["city=Oslo"]) == pytest.approx(
        (2, 7, 5)
    )


@pytest.mark.parametrize("name", ["x", "Date and time"])
def test_the_spaces_in_a_moment_part_no_columns(name):
    moments = [datetime(2024, 1, 1) + timedelta(hours=17 * at) for at in range(100)]
    path = write({name: [f"{each:%m/%d/%Y %I:%M %p}" for each in moments], "y": 17 * np.arange(100)})
    assert fitted(path, "--target", "y", "--model", "model")["coefficients"] == {name: pytest.approx(24)}
    assert float(predicted("model", path)["prediction"][1]) == pytest.approx(17)


@pytest.mark.parametrize("start", ["x^2", "PAR1", "xÚ"])
def test_text_may_begin_as_another_format_does(start):
    path = write(f"{start},x,y\n{start},1,2\nb,2,4\nb,3,6\n")
    assert slope(path, "--columns", "x", "--header") == pytest.approx(2)


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize("header", ["Run seven\nx|y", "Measured on the roof\nx|y", "x|y\nm|kg", "Run\nx|y"])
@pytest.mark.parametrize("target", ["y", "last"])
def test_numpys_header_of_two_lines(separator, header, target):
    np.savetxt("table", np.c_[AT, 2 * AT], delimiter=separator, header=header.replace("|", separator))
    result = fitted("table", "--target", target)
    assert (result["rows"], list(result["coefficients"].values())) == (30, [pytest.approx(2)])
