name: forest
trees: 100
column_share: 0.4
leaf_rows: null
smoothing: 0.25
