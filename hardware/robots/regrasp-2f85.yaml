# A UR5 with a Robotiq 2F-85 and GelSight pads. Measure the lines marked "calibrate" on your cell.
version: 1
task: regrasp
policy: regrasp-2f85

arm:
  limits:
    lower_m: [-0.50, -0.23, 0.11] # calibrate: keep the fingertips off the table
    upper_m: [-0.40, 0.01, 0.20]
    max_speed_m_s: 0.15
    max_acceleration_m_s2: 0.6
  bar:
    centre_m: [-0.45, -0.11, 0.115] # calibrate
    axis: [0.0, 1.0] # calibrate
    reach_m: 0.102
    scene: heavy-bar

gripper:
  limits:
    max_opening_m: 0.085
    contact_opening_m: 0.030 # calibrate
    max_closure_m: 0.0015 # four counts
    max_speed_m_s: 0.05
  stiffness_n_m: 2700.0 # calibrate: 1 N a count is assumed, not measured
  count_m: 0.00037

gel:
  rows: 8
  cols: 6
