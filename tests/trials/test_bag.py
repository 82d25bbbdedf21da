import shutil

import pytest
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_typestore

from separation.core.errors import ConfigError
from separation.trials.bag import DATA_FILE, BagWriter, create_channel, recover_bag
from separation.trials.topics import TOPICS, TRIAL_STATUS
from tests.graph import read_bag

STORE, STRING = get_typestore(Stores.ROS2_JAZZY), "std_msgs/msg/String"


def write_numbers(directory):
    directory.mkdir()
    bag = BagWriter(directory, {"/numbers": create_channel(TOPICS[TRIAL_STATUS])})
    bag.add_attachment("robot.yaml", b"version: 1", 0)
    for number in range(100):
        data = STORE.serialize_cdr(STORE.types[STRING](str(number)), STRING)
        bag.write("/numbers", bytes(data), number + 1, number)
        if number % 10 == 9:
            bag.flush()
    return bag


def read_numbers(bag):
    return [int(message.data) for message in read_bag(bag).get("/numbers", [])]


def test_bag_writer_output_opens_in_rosbags_and_mcap(tmp_path):
    write_numbers(tmp_path / "bag").close()
    assert recover_bag(tmp_path / "bag") == tmp_path / "bag"
    assert read_numbers(tmp_path / "bag") == list(range(100))
    with (tmp_path / "bag" / DATA_FILE).open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_header().profile == "ros2"
        assert len(list(reader.iter_messages())) == 100
        assert [a.data for a in reader.iter_attachments()] == [b"version: 1"]


def test_recover_bag_any_truncation_returns_prefix_and_keeps_original(tmp_path):
    writer = write_numbers(tmp_path / "complete")
    content = (tmp_path / "complete" / DATA_FILE).read_bytes()
    writer.close()
    counts = []
    for length in [*range(0, len(content), 97), len(content)]:
        truncated = tmp_path / "truncated"
        truncated.mkdir()
        (truncated / DATA_FILE).write_bytes(content[:length])
        recovered = read_numbers(recover_bag(truncated))
        assert recovered == list(range(len(recovered)))
        assert (truncated / DATA_FILE).read_bytes() == content[:length]
        counts.append(len(recovered))
        shutil.rmtree(truncated)
    assert counts == sorted(counts)
    assert set(counts) == set(range(0, 101, 10))


def test_recover_bag_open_writer_raises_error(tmp_path):
    writer = write_numbers(tmp_path / "bag")
    with pytest.raises(ConfigError, match="still being recorded"):
        recover_bag(tmp_path / "bag")
    writer.close()
