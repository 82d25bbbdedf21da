# Copy this directory, and follow docs/hands-and-parts.md: `separation pinch` adds the grasp.
version: 1
task: pellets
part: pellet

hand:
  joint_names: [index_spread, index_bend, index_curl, thumb_bend, thumb_curl]
  model:
    file: small-hand.urdf
    forefinger:
      frame: index_tip
      centre_m: [0.008, 0, 0.03]
      normal: [1, 0, 0]
      to_tip: [0, 0, 1]
      size_m: [0.022, 0.018]
    thumb:
      frame: thumb_pad
      normal: [-1, 0, 0]
      to_tip: [0, 0, 1]
      size_m: [0.022, 0.020]
    damping_nm_s_rad: 0.15
  limits:
    max_speed_rad_s: 0.4
    max_torque_nm: 0.4
    stiffness_nm_rad: 3.0

skin:
  rows: 3
  cols: 5
  pitch_m: 0.0045
  taxel_m: 0.0035
