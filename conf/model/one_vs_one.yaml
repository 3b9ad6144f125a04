name: one_vs_one
base: null
