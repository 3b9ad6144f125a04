name: one_vs_rest
base: null
