"""For colcon. pip builds from the pyproject.toml at the root, which also lists the dependencies."""

from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="separation",
    version="0.1.0",
    packages=find_packages(include=["separation", "separation.*"]),
    package_data={
        "": [
            "*.xml",
            "*.html",
            "*.css",
            "*.js",
            "py.typed",
            "profiles/*.yaml",
            "robots/*.xml",
            "robots/*.yaml",
            "shipped/*.onnx",
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/separation"]),
        ("share/separation", ["package.xml"]),
        ("share/separation/launch", [str(path) for path in Path("launch").glob("*.launch.py")]),
    ],
    entry_points={
        "console_scripts": ["separation = separation.cli.main:main"],
        "separation.tasks": [
            "pellets = separation.policies.pellets.task_spec:TASK_SPEC",
            "regrasp = separation.policies.regrasp.task_spec:TASK_SPEC",
        ],
    },
)
