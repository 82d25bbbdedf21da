<!-- Thumb and forefinger of the DLR-Hand II, from its published kinematics and link masses.
     The links' inertias are not published, and are those of rods. -->
<mujoco model="DLR-Hand II">
  <compiler angle="radian" eulerseq="XYZ"/>
  <default>
    <default class="spread"><joint axis="0 1 0" range="-0.523598776 0.523598776"/></default>
    <default class="base"><joint axis="0 0 1" range="-0.349065850 1.500983157"/></default>
    <default class="middle"><joint axis="0 0 1" range="-0.174532925 1.832595715"/></default>
  </default>
  <worldbody>
    <body name="palm">
      <frame pos="-0.04598 0.02769 0.13884" euler="-0.3846 -1.3373 -2.7085">
        <body name="forefinger_proximal" euler="1.5707963267948966 0 0">
          <inertial pos="0.0375 0 0" mass="0.1"
                    diaginertia="1.1718749999999999e-05 4.6874999999999994e-05 4.6874999999999994e-05"/>
          <joint name="forefinger_1" class="spread"/>
          <joint name="forefinger_2" class="base"/>
          <body name="forefinger_medial" pos="0.075 0 0">
            <inertial pos="0.02 0 0" mass="0.075" diaginertia="2.5e-06 1e-05 1e-05"/>
            <joint name="forefinger_3" class="middle"/>
            <body name="forefinger_tip" pos="0.04 0 0">
              <inertial pos="0.0225 0 0" mass="0.025" diaginertia="1.0546875e-06 4.21875e-06 4.21875e-06"/>
              <joint name="forefinger_4" axis="0 0 1"/>
              <!-- Pads flat along the links cannot be made parallel, so they are tilted facets. -->
              <site name="forefinger_pad" pos="0.0283115331329 0.0067536272393 0.0002112813960"
                    xyaxes="-0.0305848384907 0.0194756989318 0.9993424161946
                            0.3033141169894 0.9528453731151 -0.0092866230682"/>
            </body>
          </body>
        </body>
      </frame>
      <frame pos="0.05226 0.02699 0.10262" euler="0.5470 -0.9824 -0.5784">
        <body name="thumb_proximal" euler="1.5707963267948966 0 0">
          <inertial pos="0.0375 0 0" mass="0.1"
                    diaginertia="1.1718749999999999e-05 4.6874999999999994e-05 4.6874999999999994e-05"/>
          <joint name="thumb_1" class="spread"/>
          <joint name="thumb_2" class="base"/>
          <body name="thumb_medial" pos="0.075 0 0">
            <inertial pos="0.02 0 0" mass="0.075" diaginertia="2.5e-06 1e-05 1e-05"/>
            <joint name="thumb_3" class="middle"/>
            <body name="thumb_tip" pos="0.04 0 0">
              <inertial pos="0.0225 0 0" mass="0.025" diaginertia="1.0546875e-06 4.21875e-06 4.21875e-06"/>
              <joint name="thumb_4" axis="0 0 1"/>
              <site name="thumb_pad" pos="0.0283405174609 0.0067401473392 0.0000074177363"
                    xyaxes="0.0305848384907 0.0194756989318 -0.9993424161946
                            -0.3021785404038 -0.9528453731151 -0.0278177039406"/>
            </body>
          </body>
        </body>
      </frame>
    </body>
  </worldbody>
  <equality>
    <joint joint1="forefinger_4" joint2="forefinger_3"/>
    <joint joint1="thumb_4" joint2="thumb_3"/>
  </equality>
</mujoco>
