# A UR5 with a Robotiq 2F-85 and a GelSight Mini. Copy this file, fill in the lines marked
# "yours", and follow docs/bring-up.md. `separation calibrate cell` sets those marked "taught".
version: 1
task: regrasp
policy: regrasp-2f85

arm:
  limits: # in the controller's base frame
    lower_m: [-0.5, -0.23, 0.11] # taught
    upper_m: [-0.4, 0.01, 0.2] # taught
    max_speed_m_s: 0.15
    max_acceleration_m_s2: 0.6
  bar:
    centre_m: [-0.45, -0.11, 0.115] # taught
    axis: [0.0, 1.0] # taught
    tool_yaw_deg: 0.0 # taught
    reach_m: 0.102
    scene: heavy-bar # read only by simulation and --emulate
  driver:
    name: ur
    host: 192.0.2.10 # yours: this one is for documentation, and is refused

gripper:
  limits:
    max_opening_m: 0.085
    contact_opening_m: 0.03 # taught
    max_closure_m: 0.0015 # four counts
    max_speed_m_s: 0.05
  stiffness_n_m: 2700.0 # yours: 1 N a count is assumed, not measured
  count_m: 0.00037
  driver: # through the UR controller instead: name robotiq_urcap, and host as for the arm
    name: robotiq_modbus
    port: /dev/serial/by-id/usb-YOUR_RS485_ADAPTER # yours

gel:
  rows: 8
  cols: 6
  driver: # separation calibrate gel adds the orientation and the calibration file
    name: gelsight
    serial_number: YOUR-SERIAL # yours: separation doctor lists those that it finds
