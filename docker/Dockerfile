# ROS 2 from apt, with separation and its drivers. Build it from the repository's root:
#   docker build -f docker/Dockerfile -t separation .
# Add --build-arg DISTRO=kilted or DISTRO=lyrical for a later ROS.
ARG DISTRO=jazzy
FROM ros:${DISTRO}-ros-base AS base

# Ubuntu drops superseded versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv --system-site-packages /opt/separation \
    && ln -s /opt/separation/lib/python3.*/site-packages /opt/separation/site-packages

# `ros2 launch` runs on the system's Python, which finds the project through PYTHONPATH.
ENV PATH=/opt/separation/bin:$PATH \
    PYTHONPATH=/opt/separation/site-packages \
    AMENT_PREFIX_PATH=/opt/separation

COPY . /src
WORKDIR /src
# Never the `ros` extra, which is a second build of ROS. NumPy stays the one that ROS was built for.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "numpy==$(python3 -c 'import numpy; print(numpy.__version__)')" \
    '.[hardware]'

FROM base AS test
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint requirements-dev.txt pytest pytest-rerunfailures pytest-timeout
# ROS brings plugins that were written for an older pytest.
ENV PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
CMD ["pytest", "-p", "timeout", "tests/launch"]

FROM base
USER 1000:1000
WORKDIR /home/ubuntu
CMD ["ros2", "launch", "separation", "sim.launch.py"]
