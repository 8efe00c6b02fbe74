import pytest

from gradloom.runtime.system.files import atomic_writer, write_atomically


def test_a_reader_sees_the_old_file_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "weights"
    write_atomically(path, b"old")
    with atomic_writer(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert list(tmp_path.iterdir()) == [path]


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_writer(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_two_writers_do_not_mix(tmp_path):
    path = tmp_path / "weights"
    with atomic_writer(path) as last, atomic_writer(path) as first:
        last.write(b"last")
        first.write(b"the first")
    assert path.read_bytes() == b"last"


@pytest.mark.parametrize("name", ["w" * 255, "权" * 85], ids=["ascii", "chinese"])
def test_the_longest_names_can_be_written(tmp_path, name):
    write_atomically(tmp_path / name, b"data")
    assert (tmp_path / name).read_bytes() == b"data"
