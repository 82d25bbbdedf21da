"""One module for each command of `separation`, with a function of the same name."""
