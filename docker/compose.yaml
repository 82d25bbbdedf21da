# docker compose -f docker/compose.yaml up sim
# WORK=~/cell docker compose -f docker/compose.yaml up real
# WORK is the folder that holds cell.yaml and receives the trials. It has to be writable by OWNER.
name: separation

x-common: &common
  image: separation
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      DISTRO: ${DISTRO:-jazzy}
  init: true
  stop_signal: SIGINT # As Ctrl-C, which stops the robot and closes the bag.
  user: ${OWNER:-1000:1000}
  environment:
    HOME: /tmp
    # Without a value, each is passed on from the host if it is set there.
    ROS_DOMAIN_ID:
    ROS_AUTOMATIC_DISCOVERY_RANGE:
    ROS_STATIC_PEERS:
    ROS_DISCOVERY_SERVER:
  volumes:
    - &work ${WORK:-..}:/work
  working_dir: /work

services:
  sim:
    <<: *common
    network_mode: none # Its own loopback is all that it needs, so it can reach no robot.
    command: ros2 launch separation sim.launch.py task:=${TASK:-pellets}

  real:
    <<: *common
    profiles: [hardware] # Starts only when it is named.
    network_mode: host
    volumes:
      - *work
      - /dev:/dev # The by-id links have to follow a replug.
    device_cgroup_rules:
      - c 81:* rw # cameras
      - c 166:* rw # ttyACM
      - c 188:* rw # ttyUSB
    group_add: [dialout, video]
    command: ros2 launch separation real.launch.py robot:=${ROBOT:-cell.yaml}
