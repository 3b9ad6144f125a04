name: knn
k: 5
weights: uniform  # uniform, distance, kernel
metric: euclidean  # euclidean, manhattan, cosine
ties: nearest  # nearest, first
condense: false
smoothing: 0.25  # 0 is the textbook's vote
