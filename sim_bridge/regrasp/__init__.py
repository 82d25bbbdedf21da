"""The re-grasp task in MuJoCo: a bar with a sliding load, held between two gel pads."""
