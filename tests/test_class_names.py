"""`--labels` as people save it, and which names a detector ends up with."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from saytrack import Error
from saytrack.export.class_names import RESPELT, choose_names, read_labels
from saytrack.models.coco import COCO_NAMES

NAMES = {0: "fork lift", 1: "no", 2: "café"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "fork lift\nno\ncafé"),
        ("obj.names", "\ufefffork lift \r\nno\r\ncafé\r\n\r\n"),
        ("labels.txt", "0 fork lift\n1 no\n2 café\n"),
        ("labels.txt", "2: café\n0: fork lift\n1: no\n"),
        ("data.yaml", "path: .\nnc: 3\nnames: ['fork lift', no, café]  # three\n"),
        ("data.YML", "train: images\nnames:\n  0: fork lift\n  1: no\n  2: café\n"),
        ("names.yaml", "- fork lift\n- no\n- café\n"),
        ("names.json", json.dumps(list(NAMES.values()))),
        ("names.json", json.dumps(NAMES)),
        ("names.json", json.dumps({name: number for number, name in NAMES.items()})),
        ("config.json", json.dumps({"model_type": "detr", "id2label": NAMES})),
        ("coco.json", json.dumps({"categories": [{"id": x, "name": NAMES[x]} for x in NAMES]})),
    ],
)
def test_label_files(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert choose_names(3, ["its", "own", "names"], tmp_path / name) == NAMES


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"\n"),
        ("a.txt", b"\xff\xfe\x00"),
        ("a.json", b"{"),
        ("a.json", b"[1, 2]"),
        ("a.json", b'{"-1": "car"}'),
        ("a.yaml", b"path: .\ntrain: images"),
        ("a.yaml", b"names: [car"),
    ],
)
def test_a_file_with_no_names_is_one_line(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(Error, match=r"^cannot read the class names in [^\n]*$"):
        read_labels(tmp_path / name)


@given(st.dictionaries(st.integers(0, 999), st.from_regex(r"[a-z]+( [a-z]+)?", fullmatch=True)))
def test_every_format_gives_the_same_map(tmp_path_factory, names):
    names |= {7: "null"}
    lines = "".join(f"{number}: {name}\n" for number, name in names.items())
    texts = {"a.json": json.dumps(names), "a.yaml": yaml.dump({"names": names}), "a.txt": lines}
    for name, text in texts.items():
        (path := tmp_path_factory.getbasetemp() / name).write_text(text)
        assert read_labels(path) == names


@pytest.mark.parametrize(("count", "dog"), [(80, 16), (91, 18)])
@pytest.mark.parametrize("placeholders", [False, True])
def test_coco_is_assumed_aloud(count, dog, placeholders, capsys):
    own = {number: f"LABEL_{number}" for number in range(count)} if placeholders else None
    names = choose_names(count, own, None)
    assert (tuple(names.values()), names[dog]) == (COCO_NAMES, "dog")
    assert "COCO's are assumed" in capsys.readouterr().err


@pytest.mark.parametrize("count", [None, 1, 79, 81, 365])
def test_no_other_count_is_coco(count):
    with pytest.raises(Error, match="give --labels"):
        choose_names(count, None, None)


def test_only_coco_loses_its_unannotated_classes_and_is_respelt():
    assert choose_names(3, ["sofa", "N/A", "person"], None) == {0: "sofa", 2: "person"}
    assert len(choose_names(91, ["person"] * 91, None)) == 80
    old = {new: old for old, new in RESPELT.items()}
    names = choose_names(80, [old.get(name, name) for name in COCO_NAMES], None)
    assert tuple(names.values()) == COCO_NAMES


def test_names_must_fit_the_classes():
    assert choose_names(3, ["a", "b"], None, spare=1) == {0: "a", 1: "b"}
    assert choose_names(80, {1: "forklift"}, None) == {1: "forklift"}
    for own, cause in (["a", "b"], "has 3 classes"), ({3: "a"}, "0 to 2"), ({0: "N/A"}, "none"):
        with pytest.raises(Error, match=cause):
            choose_names(3, own, None)
