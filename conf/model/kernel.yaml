name: kernel
centers: 2000
rounds: 4
width: 1.0
l2: null  # by leave-one-out
bins: 8
center_rows: 3
