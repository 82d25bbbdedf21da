# A DLR-Hand II with a 4x4 skin on its forefinger. Copy this file, fill in the lines marked
# "yours", and follow docs/bring-up.md.
version: 1
task: pellets
policy: pellets

hand:
  joint_names: [forefinger_1, forefinger_2, forefinger_3, thumb_1, thumb_2, thumb_3]
  limits:
    lower_rad: [-0.5, -0.34, -0.13, -0.5, -0.34, -0.13]
    upper_rad: [0.5, 1.5, 1.7, 0.5, 1.5, 1.7]
    max_speed_rad_s: 0.4
    max_torque_nm: 0.5
    stiffness_nm_rad: 5.0 # yours: the impedance gain, from which the torque limit is computed
  grasp:
    open_rad: [0.0, 0.785, 0.02, 0.312, 0.361, 0.02]
    pinch_rad: [0.0, 0.835, 0.02, 0.312, 0.411, 0.02]
    squeeze_rad: [0.0003, 0.8838, 0.0503, 0.3107, 0.4598, 0.0503]
  driver: # docs/hand.md has the contract
    name: ros2_control
    joint_states: /joint_states # yours
    commands: /impedance_controller/commands # yours
    network: false # true only if the controller runs on another machine

skin:
  rows: 4
  cols: 4
  driver: # separation calibrate skin adds the orientation and the calibration file
    name: flexitac
    port: /dev/serial/by-id/usb-YOUR_READOUT_BOARD # yours
    board_rows: 12 # yours: the size in the board's firmware
    board_cols: 32
    patch:
      first_row: 0 # yours: where the 4x4 cells start, counted from 0
      first_col: 0
