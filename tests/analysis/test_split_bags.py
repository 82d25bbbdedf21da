"""A trial reads the same however rosbag2 tools split, compress or index its bag."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import zstandard
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType
from mcap.writer import Writer as McapWriter
from rosbags.rosbag2 import Reader, Writer

from separation.core.config import dump_yaml
from separation.core.errors import ConfigError
from separation.trials.bag import DATA_FILE, METADATA_FILE
from separation.trials.reading import read_bag
from separation.trials.series import read_series
from tests.analysis.bags import PLUGINS, STORE, run_json_command


@pytest.fixture
def original(runs):
    return runs["pellets"]["bags"][0]


def split_bag(original, directory, plugin="mcap", part_count=3, encode=bytes):
    """Write the parts into `directory` without metadata, and the robot file beside it."""
    directory.mkdir()
    shutil.copy(original.parent / "robot.yaml", directory.parent)
    with Reader(original) as reader:
        messages = list(reader.messages())
    paths = []
    for index, part in enumerate(np.array_split(range(len(messages)), part_count)):
        scratch = directory.parent / f".part-{index}"
        with Writer(scratch, version=9, storage_plugin=PLUGINS[plugin]) as writer:
            connections = {}
            for source, time_ns, data in (messages[position] for position in part):
                if source.topic not in connections:
                    connections[source.topic] = writer.add_connection(
                        source.topic, source.msgtype, typestore=STORE
                    )
                writer.write(connections[source.topic], time_ns, encode(data))
        (file,) = (path for path in scratch.iterdir() if path.name != METADATA_FILE)
        paths.append(file.rename(directory / f"{directory.name}_{index}{file.suffix}"))
    return paths


def write_metadata(paths):
    information = {"relative_file_paths": [f"bag/{path.name}" for path in paths]}
    text = dump_yaml({"rosbag2_bagfile_information": information})
    paths[0].with_name(METADATA_FILE).write_text(text)


def compress_files(paths):
    for path in paths:
        Path(f"{path}.zstd").write_bytes(zstandard.compress(path.read_bytes()))
        path.unlink()


def assert_same_trial(path, original):
    actual, expected = read_bag(path), read_bag(original)
    assert (actual.trial, actual.complete) == (expected.trial, True)
    assert actual.recorded_robot == expected.robot
    np.testing.assert_equal(read_series(actual).readings, read_series(expected).readings)


@pytest.mark.parametrize("plugin", PLUGINS)
@pytest.mark.parametrize(
    "modify",
    [
        list,
        write_metadata,
        compress_files,
        lambda paths: paths[0].with_name(METADATA_FILE).touch(),
        lambda paths: paths[0].with_name(f"._{paths[0].name}").write_text("resource fork"),
        lambda paths: Path(f"{paths[-1]}.zstd").write_text("half written"),
    ],
    ids=["no-metadata", "metadata", "zstd", "empty-metadata", "macos", "killed-compressing"],
)
def test_read_bag_split_bag_gives_same_trial(original, tmp_path, plugin, modify):
    modify(split_bag(original, tmp_path / "bag", plugin))
    assert_same_trial(tmp_path / "bag", original)


def test_read_bag_split_with_compressed_messages_gives_same_trial(original, tmp_path):
    split_bag(original, tmp_path / "trial", part_count=12, encode=zstandard.compress)
    assert_same_trial(tmp_path / "trial", original)


def test_report_counts_split_bag_once(original, tmp_path, capsys):
    paths = split_bag(original, tmp_path / "bag")
    for path in (tmp_path / "bag", paths[1]):
        result, _ = run_json_command(
            capsys, "report", path, "--out", tmp_path / f"{path.stem}.html"
        )
        assert [trial["ticks"] for trial in result["trials"]] == [read_bag(original).trial.ticks]


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda paths: paths[1].unlink(), "lacks the file after bag_0.mcap"),
        (lambda paths: (write_metadata(paths), paths[2].unlink()), "lacks bag_2.mcap"),
        (lambda paths: paths[1].write_bytes(paths[1].read_bytes()[:-99]), "bag_1.mcap is trunc"),
    ],
    ids=["gap", "listed", "truncated"],
)
def test_read_bag_missing_part_raises_error_with_file_name(original, tmp_path, modify, message):
    modify(split_bag(original, tmp_path / "bag"))
    with pytest.raises(ConfigError, match=message):
        read_bag(tmp_path / "bag")


@pytest.mark.parametrize(
    "options",
    [
        {"compression": CompressionType.LZ4},
        {"use_chunking": False, "enable_crcs": False},
        {"index_types": IndexType.NONE, "repeat_channels": False, "use_statistics": False},
    ],
    ids=["lz4", "fastwrite", "no-index"],
)
def test_read_bag_any_mcap_writer_options_give_same_trial(original, tmp_path, options):
    shutil.copy(original.parent / "robot.yaml", tmp_path)
    with (original / DATA_FILE).open("rb") as source, (tmp_path / "a.mcap").open("wb") as target:
        writer, channel_ids = McapWriter(target, **options), {}
        writer.start(profile="ros2")
        for _, channel, message in make_reader(source).iter_messages():
            if channel.topic not in channel_ids:
                channel_ids[channel.topic] = writer.register_channel(channel.topic, "cdr", 0)
            writer.add_message(channel_ids[channel.topic], message.log_time, message.data, 0)
        writer.finish()
    assert_same_trial(tmp_path / "a.mcap", original)
