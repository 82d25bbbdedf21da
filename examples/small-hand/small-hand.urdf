<?xml version="1.0"?>
<!-- A small hand to try docs/hands-and-parts.md on: five motors, and one joint that follows. -->
<robot name="small_hand">
  <link name="palm"/>

  <link name="index_knuckle"/>
  <link name="index_base">
    <inertial>
      <origin xyz="0 0 0.03"/>
      <mass value="0.04"/>
      <inertia ixx="1e-5" iyy="1e-5" izz="2e-6" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="index_tip">
    <inertial>
      <origin xyz="0 0 0.02"/>
      <mass value="0.02"/>
      <inertia ixx="1e-5" iyy="1e-5" izz="2e-6" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="index_spread" type="revolute">
    <parent link="palm"/>
    <child link="index_knuckle"/>
    <origin xyz="-0.03 0 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.5" upper="0.5" effort="1" velocity="3"/>
  </joint>
  <joint name="index_bend" type="revolute">
    <parent link="index_knuckle"/>
    <child link="index_base"/>
    <origin xyz="0 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.4" upper="1.2" effort="1" velocity="3"/>
  </joint>
  <joint name="index_curl" type="revolute">
    <parent link="index_base"/>
    <child link="index_tip"/>
    <origin xyz="0 0 0.06"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.0" upper="1.0" effort="1" velocity="3"/>
  </joint>

  <link name="thumb_base">
    <inertial>
      <origin xyz="0 0 0.02"/>
      <mass value="0.04"/>
      <inertia ixx="1e-5" iyy="1e-5" izz="2e-6" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="thumb_middle">
    <inertial>
      <origin xyz="0 0 0.01"/>
      <mass value="0.02"/>
      <inertia ixx="1e-5" iyy="1e-5" izz="2e-6" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="thumb_tip">
    <inertial>
      <origin xyz="0 0 0.02"/>
      <mass value="0.02"/>
      <inertia ixx="1e-5" iyy="1e-5" izz="2e-6" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="thumb_pad"/>
  <joint name="thumb_bend" type="revolute">
    <parent link="palm"/>
    <child link="thumb_base"/>
    <origin xyz="0.03 0 0"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-0.4" upper="1.2" effort="1" velocity="3"/>
  </joint>
  <joint name="thumb_curl" type="revolute">
    <parent link="thumb_base"/>
    <child link="thumb_middle"/>
    <origin xyz="0 0 0.04"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-1.0" upper="1.0" effort="1" velocity="3"/>
  </joint>
  <joint name="thumb_follow" type="revolute">
    <parent link="thumb_middle"/>
    <child link="thumb_tip"/>
    <origin xyz="0 0 0.02"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-0.5" upper="0.5" effort="1" velocity="3"/>
    <mimic joint="thumb_curl" multiplier="0.5"/>
  </joint>
  <joint name="thumb_mount" type="fixed">
    <parent link="thumb_tip"/>
    <child link="thumb_pad"/>
    <origin xyz="-0.008 0 0.03"/>
  </joint>
</robot>
