# The lecture's egg grading, for examples/eggs.csv.
name: rules
rules:
  - class: medium
    when: [[weight, "<", 10], [length, "<", 3]]
  - class: jumbo
    when: [[weight, ">", 20], [length, ">", 5]]
otherwise: large
