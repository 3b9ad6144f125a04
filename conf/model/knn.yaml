name: knn
k: 5
weights: uniform  # uniform, distance, kernel
metric: euclidean  # euclidean, manhattan, cosine
ties: nearest  # nearest, first
condense: false
