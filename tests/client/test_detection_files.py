"""Detection files as editors and spreadsheets save them."""

import pytest

from motserve_client import SourceError
from motserve_client.detection_files import read_detections

CLEAN = "1,-1,10.5,20,30,40,0.9\n2,-1,-1,2,3,4,0.25\n"
SAME_FILES = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "ten columns": CLEAN.replace("\n", ",-1,-1,-1\n"),
    "spaces": CLEAN.replace(",", "  "),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted": '"1","-1","10,5","20","30","40","0,9"\n"2","-1","-1","2","3","4","0,25"',
    "title and gaps": "Camera 3, 1 May\n\n,,,,,,\n" + CLEAN + "\n# 1,-1,1,1,1,1,1\n",
    "numpy": "1.000e+00 -1 1.05e1 20 30 40 9e-1\n2.0 -1 -1 2 3 4 0.25",
    "header": "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + CLEAN.replace("\n", ",-1,-1,-1\n"),
    "savetxt header": "# frame id x y w h conf\n" + CLEAN.replace(",", " "),
    "labelled comment": "# Columns: conf x1 y1 x2 y2 frame\n0.25 -1 2 2 6 2\n0.9 10.5 20 40.5 60 1\n",
    "prose comment": "# the score of each frame, with x and y in pixels\n" + CLEAN,
    "corners": "Score,x1,y1,x2,y2,Frame\n0.25,-1,2,2,6,2\n0.9,10.5,20,40.5,60,1\n",
}
BAD_FILES = {
    "line 1: the frame is 0": "0,-1,1,2,3,4,0.5",
    "line 3: the score is 87": CLEAN + "3,-1,1,2,3,4,87",
    "line 3: too few columns": CLEAN + "3,-1,1.5,2",
    "line 3: the left is 'n/a'": CLEAN + "3,-1,n/a,n/a,n/a,n/a,n/a",
    "line 1: the left '1,234' is ambiguous": '1,-1,"1,234",2,3,4,0.5',
    "line 1: the header does not say": "frame,id,xc,yc,score,w,h\n" + CLEAN,
    "has no rows": '{"boxes": []}',
}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "det.txt").write_bytes(text.encode(encoding))
    return read_detections(tmp_path / "det.txt")


@pytest.mark.parametrize("kind", SAME_FILES)
def test_every_spelling_gives_the_same_detections(tmp_path, kind):
    found = {
        frame: (one.boxes.tolist(), one.scores.tolist()) for frame, one in read(tmp_path, SAME_FILES[kind]).items()
    }
    assert found == {1: ([[10.5, 20, 40.5, 60]], [0.9]), 2: ([[-1, 2, 2, 6]], [0.25])}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, cause):
    with pytest.raises(SourceError, match=cause):
        read(tmp_path, BAD_FILES[cause])


def test_classes_empty_files_and_other_encodings(tmp_path):
    assert read(tmp_path, "frame,x,y,w,h,score,class\n1,1,2,3,4,0.5,7")[1].class_ids.tolist() == [7]
    assert read(tmp_path, "") == {}
    with pytest.raises(SourceError, match="save it as UTF-8"):
        read(tmp_path, CLEAN, "utf-16")
