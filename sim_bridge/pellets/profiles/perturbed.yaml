# Plausible errors of a real hand and skin. The values are assumed, not measured on hardware.
version: 1
randomisation:
  grasp_pose_error_rad: [-0.03, 0.03]
  skin_crosstalk: [0.15, 0.15]
  skin_creep_fraction: [0.3, 0.3]
  skin_creep_time_s: [0.3, 0.3]
  skin_hysteresis_n: [0.02, 0.02]
  skin_response_exponent: [0.85, 0.85]
  skin_threshold_n: [0.04, 0.04]
