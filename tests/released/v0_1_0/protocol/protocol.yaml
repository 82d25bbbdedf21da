version: 1
shuffle: true   # the default; `seed` chooses the order
conditions:
  - {name: dry pellets, target: 2, repeats: 1}
  - {name: oiled pellets, target: 1, repeats: 1}
