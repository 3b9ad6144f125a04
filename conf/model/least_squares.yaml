name: least_squares
l2: 0.0
solver: exact  # exact, gradient
