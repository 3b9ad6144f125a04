# docs/data.md explains each option. null leaves it to the reader.
name: null
path: null
test_path: null
stream: false
dataset: null  # in place of a file, a torch Dataset: {_target_: my_file.Photos}

target: null
group: null
weight: null
time: null
by: null
keep: null
drop: null
symbolic: null
text: null

sheet: null
encoding: null
sep: null
header: null
skip: null
decimal: null
thousands: null
units: null
date_format: null
first_year: null
missing: null
rename: null
