"""The re-grasp task: its controller, networks, training and evaluation."""
