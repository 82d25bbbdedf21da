"""The pellet task's controller, networks, training and evaluation."""
