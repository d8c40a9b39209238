import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowpet_data.cohort import Scan, read_cohort, write_cohort
from lowpet_data.errors import InputError

CLEAN = "subject,fraction,image\n007,1,a/full.nii\n007,0.2,a/low.nii\n"


def read(folder, text):
    (folder / "cohort.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_cohort(folder)


@pytest.mark.parametrize(
    "text",
    [
        "subject;fraction;image\r\n007;1;a/full.nii\r\n007;0,2;a/low.nii\r\n",
        "\ufeffSubject,FRACTION, Image \n007,100%,a/full.nii\n007,20 %,a/low.nii\n",
        "My study, 2026\n\nsubject,fraction,image\n,,\n007,1,a/full.nii\n\n007,1/5,a/low.nii\n,,\n",
        "sep=;\nimage;notes;subject;fraction\na\\full.nii;x, y;007;1,0\na\\low.nii;;007;2E-01\n",
        "subject\tfraction\timage\tmask\r007\t1\ta/full.nii\tNA\r007\t.2\ta/low.nii\t\r",
        'subject, fraction, image\n"007", 1, "a/full.nii"\n# low\n007, "0,2", a/low.nii',
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text).scans == (
        Scan("007", 1.0, tmp_path / "a/full.nii"),
        Scan("007", 0.2, tmp_path / "a/low.nii", realization=1),
    )


def test_a_subjects_rows_share_its_images_and_get_distinct_realizations(tmp_path):
    cohort = read(
        tmp_path,
        "subject;fraction;image;Realisation;counts;nested;mask;noise free\n"
        "m1;7%;x.nii;;1.234.567;FALSE;mask.nii;\n"
        "M1;1;full.nii;;1,5E+07;;;truth.nii\n"
        "M1;0,07;y.nii;1;;yes;;\n",
    )
    assert [(s.subject, s.fraction, s.realization, s.counts, s.nested) for s in cohort.scans] == [
        ("M1", 0.07, 2, 1234567, False),
        ("M1", 1, 0, 1.5e7, True),
        ("M1", 0.07, 1, None, True),
    ]
    assert {(s.mask.name, s.noise_free.name) for s in cohort.scans} == {("mask.nii", "truth.nii")}


def test_every_faulty_row_is_named_at_once(tmp_path):
    text = (
        "title\nsubject,fraction,image,realization\n"
        "a,1,a.nii,\na,20,b.nii,\na,0.2,,\n\nb,0.5,c.nii,\na,1,d.nii,\na,0,2,e.nii,1\n"
        "a,0.1,f.nii,1\na,10%,g.nii,1\n"
    )
    with pytest.raises(InputError) as error:
        read(tmp_path, text)
    lines = str(error.value).splitlines()[1:]
    expected = {4: "20%", 5: "no image", 7: "no reference", 8: "row 3", 9: "comma", 11: "row 10"}
    for line, (row, words) in zip(lines, expected.items(), strict=True):
        assert line.startswith(f"  row {row}: ")
        assert words in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("subject,fraction,image\n", "no rows"),
        ("subject,image\na,b\n", "no column 'fraction'"),
        ("subject,fraction,image,masks\na,1,b,c\n", "did you mean 'mask'"),
        ("subject,fraction,image,Image\na,1,b,c\n", "two 'image' columns"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@given(
    st.text("=+-@'\",;07é #\n", min_size=1, max_size=6).filter(lambda name: name == name.strip())
)
def test_any_name_survives_writing_and_never_starts_a_formula(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("cohort")
    scans = (
        Scan(name, 1.0, folder / "=full.nii", counts=5e6, mask=folder / "mask.nii"),
        Scan(name, 0.01, folder / "a b" / "low.nii", 3, nested=False, mask=folder / "mask.nii"),
    )
    table = write_cohort(scans, folder)
    assert read_cohort(table).scans == scans
    with table.open(newline="", encoding="utf-8") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)


def test_a_name_of_digits_is_written_as_quoted_text(tmp_path):
    table = write_cohort([Scan("007", 1.0, tmp_path / Path("x.nii"))], tmp_path)
    assert table.read_text().splitlines()[1].startswith('"007",1,"x.nii"')


@given(st.integers(0, len(CLEAN)), st.integers(0, 8), st.binary(max_size=6))
def test_damage_gives_only_input_errors(tmp_path_factory, start, length, junk):
    text = CLEAN.encode()[:start] + junk + CLEAN.encode()[start + length :]
    try:
        cohort = read(tmp_path_factory.mktemp("fuzz"), text)
    except InputError:
        return
    assert all(0 < scan.fraction <= 1 for scan in cohort.scans)
